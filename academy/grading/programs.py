"""Running a program problem's cases, on the simulator or on a GPU, and judging what is printed."""

from itertools import zip_longest
from pathlib import Path

import numpy as np

from academy.backends.worker import Listener, Worker
from academy.grading.includes import included_files
from academy.grading.limits import SIMULATOR_LIMITS
from academy.grading.metrics import moved, total
from academy.grading.outcome import Failure, Outcome
from academy.problems.base import Case, ProgramProblem
from academy.processes.watchdog import ProcessLimits
from academy.simulator.records import Launch

_INSTRUCTION_LIMIT = 8_000_000
_GPU_LIMITS = ProcessLimits(seconds=60)


def run_program_cases(
    problem: ProgramProblem,
    source: Path,
    executable: Path,
    seed: int,
    *,
    debug: bool = False,
    on_gpu: bool = False,
) -> Outcome:
    outcome = Outcome()
    for position, case in enumerate(problem.debug_cases if debug else problem.cases):
        arguments = problem.arguments(case, np.random.default_rng([seed, position]))
        launches: list[Launch] = []
        listener = Listener(on_finding=outcome.add_finding, on_launch=launches.append)
        with Worker(_GPU_LIMITS if on_gpu else SIMULATOR_LIMITS, listener) as worker:
            if not on_gpu:
                worker.open_simulator(included_files(source))
                worker.request("limit", instructions=_INSTRUCTION_LIMIT)
            ending = worker.run_program(executable, arguments)
            stdout, stderr = worker.take_output()
        outcome.kernels.update(launch.kernel for launch in launches)
        if ending.status or ending.breach or outcome.final_finding:
            reason: str | None = f"the program {ending}."
        else:
            reason = _first_difference(stdout.splitlines(), problem.expected(arguments))
        if not reason and not on_gpu:
            reason = _missing_work(problem, case, launches)
        if reason:
            outcome.fail(Failure(case, reason, output=stderr + stdout))
            break
        outcome.cases_passed += 1
    return outcome


def _first_difference(printed: list[str], expected: list[str]) -> str | None:
    for number, (got, wanted) in enumerate(zip_longest(printed, expected), start=1):
        if got is None:
            return f"the output ends before line {number}, which should be {wanted!r}."
        if got.rstrip() != (wanted or ""):
            instead = "nothing more" if wanted is None else repr(wanted)
            return f"line {number} of the output is {got[:200]!r}, expected {instead}."
    return None


def _missing_work(problem: ProgramProblem, case: Case, launches: list[Launch]) -> str | None:
    if not launches:
        return "no kernel was launched. The answer must be computed on the GPU, not on the host."
    counted = total([launch.counters for launch in launches])
    # A kernel that prints its results passes them to printf through local memory.
    if moved(counted, "global_store", "local_store") < problem.traffic(case):
        return "the kernels store too little to have computed this. It must not come from the host."
    return None
