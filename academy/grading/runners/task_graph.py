"""An answer that submits CUDASTF tasks: its values on both back ends, and its graph.

The problem's wrapper is a program, run as `PROGRAM stream|graph FOLDER`. FOLDER holds the raw bytes
of each array, under its name. The program writes them back, and adds `graph.dot` and, on the graph
back end, `nodes` with the numbers of kernel nodes and of host nodes.
"""

import itertools
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from academy.arrays import buffers
from academy.backends import Card, compiler_for
from academy.backends.worker import Worker
from academy.dependencies import Task, ancestors, read_tasks
from academy.grading.answer import Answer
from academy.grading.calls import draw_all
from academy.grading.compare import Trial, compare
from academy.grading.limits import GPU_LIMITS
from academy.grading.outcome import Evidence, Failure, Outcome
from academy.grading.runners.base import Runner, compiles
from academy.grading.verdict import Check
from academy.problems.hosted import TaskGraphProblem
from academy.toolchain import Build, CompileError
from academy.toolchain.cccl import cudastf_includes, cudastf_target

_BACK_ENDS = ("stream", "graph")
_READS, _WRITES = ("read", "rw"), ("write", "rw")
_NO_WAITS = "No task waits for one that it does not need."

#: The name of each task, and those of the tasks whose results it uses.
Plan = Mapping[str, Sequence[str]]


class TaskGraphRunner(Runner[TaskGraphProblem]):
    def run(self) -> Evidence:
        """With the headers but no card, the answer is only compiled."""
        problem, card = self.problem, self.card
        if not cudastf_includes():
            return Evidence(None, missing=self.missing)
        built = _build(self.answer, card)
        if self.missing or card is None:
            return Evidence(compiles(built), missing=self.missing)
        trials = draw_all(problem, problem.cases, self.seed)
        summary = f"{len(trials)} cases on the {card.name}, each on the stream and graph back ends."
        outcome = Outcome(summary=summary)
        seen = Evidence(compiles(built), [outcome])
        wasteful: list[str] = []
        for trial, back_end in itertools.product(trials, _BACK_ENDS):
            outcome.where = f", on the {back_end} back end"
            outcome.failure, seen.dot = _run(problem, built.path, trial, back_end)
            if outcome.failure:
                return seen
            wasteful += needless_waits(problem.tasks, read_tasks(seen.dot))
        seen.efficiency = Check("efficiency", "passed", _NO_WAITS)
        if wasteful:
            seen.efficiency = Check("efficiency", "failed", wasteful[0])
        return seen


def flaws(plan: Plan, tasks: Sequence[Task]) -> Iterator[str]:
    """What makes a graph wrong even where its values came out right. These continue "At CASE:"."""
    names = [task.name for task in tasks]
    if odd := [name for name in plan if names.count(name) != 1]:
        yield (
            f"the graph has {names.count(odd[0])} tasks named `{odd[0]}`, and needs one. Name it "
            f'with set_symbol("{odd[0]}").'
        )
        return
    earlier = ancestors(task.after for task in tasks)
    for name, needed in plan.items():
        for source in needed:
            here, there = names.index(name), names.index(source)
            if there not in earlier[here] or not (
                tasks[there].data(*_WRITES) & tasks[here].data(*_READS)
            ):
                yield (
                    f"`{name}` does not read what `{source}` writes, as far as CUDASTF knows. "
                    "write() says that the old values do not matter: use read() or rw()."
                )


def needless_waits(plan: Plan, tasks: Sequence[Task]) -> Iterator[str]:
    """Each wait between two tasks that the plan leaves independent."""
    order = list(plan)
    needed = ancestors([order.index(source) for source in plan[name]] for name in order)
    for task, earlier in zip(tasks, ancestors(task.after for task in tasks), strict=True):
        for other in (tasks[position] for position in sorted(earlier, reverse=True)):
            if not {task.name, other.name} <= plan.keys():
                continue
            if order.index(other.name) not in needed[order.index(task.name)]:
                yield f"`{task.name}` waits for `{other.name}`, and need not. {_why(task, other)}"


def _build(answer: Answer, card: Card | None) -> Build:
    compiler = compiler_for(card)
    try:
        return answer.build_with(cudastf_target(card.arch if card else None, compiler), compiler)
    except CompileError as error:
        # An error inside a template names the user's line last, under pages of types.
        line = re.search(rf"at line (\d+) of {re.escape(str(answer.source))}", error.log)
        if line is None or error.log.startswith(str(answer.source)):
            raise
        raise CompileError(
            f"Start at line {line[1]} of {answer.source.name}. A task's lambda takes one slice for "
            f"each piece of data, in order, and read() gives a const one.\n\n{error.log}"
        ) from error


def _why(task: Task, other: Task) -> str:
    shared = task.data(*_READS, *_WRITES) & other.data(*_READS, *_WRITES)
    written = sorted(shared & (task.data(*_WRITES) | other.data(*_WRITES)))
    if not written:
        return "A task between them ties them together."
    return (
        f"Both use `{written[0]}`, and one of them may write it. Ask for read() where a task only "
        "reads, and give each branch its own scratch data."
    )


def _run(
    problem: TaskGraphProblem, program: Path, trial: Trial, back_end: str
) -> tuple[Failure | None, str]:
    """What is wrong with one run, and its DOT file."""
    given = {name: buffer.data for name, buffer in buffers(trial.arguments).items()}
    with tempfile.TemporaryDirectory() as scratch, Worker(GPU_LIMITS) as worker:
        folder = Path(scratch)
        for name, data in given.items():
            data.tofile(folder / name)
        ending = worker.run_program(program, [back_end, scratch])
        output = "".join(worker.take_output())
        if ending.status or not (folder / "graph.dot").exists():
            return Failure(trial.case, f"the program {ending}.", output=output), ""
        arrays = {name: np.fromfile(folder / name, data.dtype) for name, data in given.items()}
        dot = (folder / "graph.dot").read_text("utf-8", errors="replace")
        nodes = (folder / "nodes").read_text() if back_end == "graph" else ""
    if difference := compare(trial, arrays):
        return Failure(trial.case, *difference, output=output), dot
    reason = next(flaws(problem.tasks, read_tasks(dot)), None)
    if not reason and nodes:
        reason = _missing_work(problem, *map(int, nodes.split()))
    return (Failure(trial.case, reason, output=output) if reason else None), dot


def _missing_work(problem: TaskGraphProblem, kernels: int, host_functions: int) -> str | None:
    if host_functions > problem.host_tasks:
        return (
            f"{host_functions} tasks run on the host, and only {problem.host_tasks} may. "
            "The others must compute on the GPU."
        )
    if kernels < (needed := len(problem.tasks) - problem.host_tasks):
        return (
            f"the graph holds {kernels} of the {needed} kernels that the tasks need. Launch on the "
            "stream that a task is given."
        )
    return None
