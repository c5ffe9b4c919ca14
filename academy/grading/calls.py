"""Running a kernel problem's cases on the simulator, and judging each call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from academy.arrays import buffers
from academy.backends.device import CallError
from academy.backends.worker import Listener, Worker, WorkerEndedError
from academy.grading.compare import Trial, compare, draw
from academy.grading.includes import included_files
from academy.grading.limits import SIMULATOR_LIMITS
from academy.grading.metrics import measure, total
from academy.grading.outcome import Failure, Outcome
from academy.problems.base import Case, KernelProblem
from academy.simulator.records import Dim3, Finding, Report

_BUDGET_SEED = 0
_DEFAULT_STREAM = 0


def instruction_limit(problem: KernelProblem, case: Case, *, debug: bool = False) -> int:
    """Warp instructions for one call.

    The usual spare ones cover the largest tiles padding out the smallest case, and last about a
    second. The rest allows a whole warp for each multiply-add, and a block for each output.
    """
    growing = 3 * problem.flops(case) + 32 * problem.traffic(case)
    return (2 if debug else 1) * (problem.spare_instructions + growing)


def draw_all(problem: KernelProblem, cases: Sequence[Case], seed: int) -> list[Trial]:
    ordered = sorted(cases, key=problem.flops)
    return [draw(problem, case, seed, position) for position, case in enumerate(ordered)]


def budget_trial(problem: KernelProblem) -> Trial:
    """Its inputs are fixed, so that a budget gives the same verdict every time."""
    return draw(problem, problem.budget_case, _BUDGET_SEED)


def simulate_calls(
    problem: KernelProblem, source: Path, library: Path, seed: int, *, debug: bool
) -> Outcome:
    """Run the cases in one process, as a real caller would, until one fails."""
    trials = draw_all(problem, problem.debug_cases if debug else problem.cases, seed)
    if not debug:
        trials.append(budget_trial(problem))
    outcome, report = simulate_trials(source, library, trials, debug=debug)
    if outcome.failure and outcome.cases_passed and not outcome.findings:
        alone, _ = simulate_trials(source, library, [trials[outcome.cases_passed]], debug=debug)
        if alone.cases_passed:
            outcome.failure = replace(
                outcome.failure,
                reason=f"{outcome.failure.reason}\nThis case passes when it is the first call, so "
                "something is kept between calls: look for a static or __device__ variable.",
            )
    if outcome.cases_passed == len(trials) and not debug:
        outcome.metrics = measure(trials[-1], report.launches, report.calls, report.operations)
    return outcome


def simulate_trials(
    source: Path,
    library: Path,
    trials: Sequence[Trial],
    *,
    debug: bool = False,
    trace_block: Dim3 | None = None,
) -> tuple[Outcome, Report]:
    """The outcome, and the simulator's report on the last call that returned."""
    outcome, report = Outcome(), Report()

    def note(finding: Finding) -> None:
        if not trials[0].problem.provokes(finding):
            outcome.add_finding(finding)

    with Worker(SIMULATOR_LIMITS, Listener(on_finding=note)) as worker:
        worker.open_simulator(included_files(source), trace_block=trace_block)
        for trial in trials:
            limit = instruction_limit(trial.problem, trial.case, debug=debug)
            with judging(outcome, worker, trial.case):
                backwards = debug and trial.problem.any_order
                worker.request("limit", instructions=limit, backwards=backwards)
                reply = worker.request("call", path=str(library), arguments=trial.arguments)
                report = Report.from_json(reply["report"])
                outcome.kernels.update(launch.kernel for launch in report.launches)
                if outcome.final_finding:
                    raise WrongAnswerError("the simulator stopped.")
                if trial.problem.on_stream:
                    _check_streams(report, reply["stream"])
                if difference := compare(trial, reply["arrays"]):
                    raise WrongAnswerError(*difference)
                _check_work_on_device(trial, report)
                if objection := trial.problem.review(trial.case, report):
                    raise WrongAnswerError(objection)
            if outcome.failure or outcome.final_finding:
                break
    return outcome, report


class WrongAnswerError(Exception):
    """Its arguments are the reason and, where there is one, the Mismatch."""


@contextmanager
def judging(outcome: Outcome, worker: Worker, case: Case) -> Iterator[None]:
    """Count the case as passed, or record the way in which the block shows that it failed."""
    try:
        yield
    except WrongAnswerError as error:
        failure = Failure(case, *error.args)
    except CallError as error:
        failure = Failure(case, f"the call {str(error).rstrip('.')}.")
    except WorkerEndedError as ending:
        early = " instead of returning" if ending.status >= 0 else ""
        failure = Failure(case, f"the call {ending}{early}.")
    else:
        outcome.cases_passed += 1
        worker.take_output()
        return
    outcome.fail(replace(failure, output="".join(worker.take_output())))


def _check_streams(report: Report, stream: int) -> None:
    if not report.launches:
        raise WrongAnswerError("no kernel was launched.")
    # Streams of the answer's own are left to the simulator, which sees whether they are joined.
    stray = [op for op in report.operations if op.stream == _DEFAULT_STREAM]
    if stray:
        what = f"`{stray[0].name}`" if stray[0].kind == "kernel" else f"a {stray[0].kind}"
        fix = (
            "Launch with <<<grid, block, 0, stream>>>."
            if stray[0].kind == "kernel"
            else "Use the Async form of the call, with `stream`."
        )
        raise WrongAnswerError(
            f"{what} is on the default stream, not on `stream`, so nothing orders it with the "
            f"caller's work.\n{fix}"
        )
    if all(launch.stream != stream for launch in report.launches):
        raise WrongAnswerError("no kernel is launched on `stream`, where the caller's work is.")


def _check_work_on_device(trial: Trial, report: Report) -> None:
    counted = total([launch.counters for launch in report.launches])
    atomics = counted["global_atomic_bytes"] // 4 + 32 * counted["shared_atomics"]
    done, needed = counted["flops"] + counted["tensor_flops"], trial.problem.flops(trial.case)
    # Half, because a sum's first term needs no addition and a factor of 1 no multiplication.
    if done + atomics < needed // 2:
        raise WrongAnswerError(
            f"the kernels did {done:,} of the {needed:,} FLOPs that this case needs. "
            "The answer must be computed on the GPU, not on the host."
        )
    if trial.problem.uses_host_memory:
        return
    calls = report.calls
    inputs = [b.data.nbytes for b in buffers(trial.arguments).values() if b.role == "in"]
    # Half, because some arrays hold more than the call is given.
    if inputs and 2 * calls["bytes_to_host"] >= sum(inputs) and calls["bytes_to_device"]:
        raise WrongAnswerError(
            "the inputs are copied to the host and something is copied back. "
            "The answer must be computed on the GPU, not on the host."
        )
    # Where there is no arithmetic to count, kernels could just ferry the data to the host and back.
    if not needed and calls["host_visible_allocations"] and calls["host_synchronizations"]:
        raise WrongAnswerError(
            "the call allocates memory that the host can read, and waits for the GPU. "
            "The answer must be computed on the GPU, not on the host."
        )
