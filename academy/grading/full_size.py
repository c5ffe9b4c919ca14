"""Without a card: the full-size cases on the simulator, whole or as a sample of their blocks."""

import logging
import os
import threading
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from academy.backends.device import CallError
from academy.backends.worker import WorkerEndedError
from academy.grading.answer import Answer
from academy.grading.calls import Caller, judging
from academy.grading.compare import Trial
from academy.grading.limits import FULL_SIZE_LIMITS
from academy.grading.on_gpu import fit
from academy.grading.orders import BACKWARDS
from academy.grading.outcome import Outcome, Outcomes
from academy.grading.samples import judge_sample
from academy.grading.slices import Result
from academy.problems.base import Case, KernelProblem
from academy.simulator.records import Sample, faults

#: Set to 0, it leaves this step out.
SWITCH = "ACADEMY_FULL_SIZE"

#: For all the cases of one answer. It is a count, so that no machine's speed changes a verdict.
_EFFORT = 300_000_000
#: For a kernel that only these cases launch: in reversed order, and with the checkers on.
_REVERSED_EFFORT, _CHECKED_EFFORT = 60_000_000, 4_000_000
#: As on the A100 that is simulated. Memory that is never touched costs nothing.
_DEVICE_BYTES = 40 << 30

_STEPS = logging.getLogger(__name__)
#: Each takes up to 3 GB.
_ONE_AT_A_TIME = threading.Lock()


def is_wanted() -> bool:
    return os.environ.get(SWITCH) != "0"


def run_at_full_size(
    answer: Answer, library: Path, seed: int, checked: Collection[str]
) -> Outcomes:
    """`checked` names the kernels that the small cases ran."""
    problem = answer.problem.as_function()
    if not problem.full_cases:
        return
    if not is_wanted():
        yield Outcome(summary=f"The full-size cases were left out, as {SWITCH} is 0.")
        return
    # The reference, in float64, takes several times what the case does.
    room = psutil.virtual_memory().total // 3
    cases = sorted((fit(problem, case, room) for case in problem.full_cases), key=problem.traffic)

    def caller(*, checks: bool) -> Caller:
        return Caller(problem, answer.source, library, checks=checks, limits=FULL_SIZE_LIMITS)

    with _ONE_AT_A_TIME:
        notes, effort, novel = [], _EFFORT, None
        with caller(checks=False) as quick:
            outcome = quick.outcome
            for done, case in enumerate(cases):
                _STEPS.info(
                    "%s: full-size case %d of %d", answer.exercise.name, done + 1, len(cases)
                )
                note, spent = _try(quick, problem, case, seed, effort=effort // (len(cases) - done))
                notes.append(note)
                effort = max(effort - spent, effort // len(cases))
                if outcome.cases_passed == done or faults(outcome.findings):
                    break
                new = {
                    name for name in outcome.kernels if not name.startswith(("cub::", "thrust::"))
                }
                novel = novel or (case if new.difference(checked) else None)
            outcome.summary = _summary(notes)
            yield outcome
        if novel is None:
            return
        _STEPS.info("%s: a kernel that only large sizes launch", answer.exercise.name)
        with caller(checks=True) as careful:
            _try(careful, problem, novel, seed, effort=_CHECKED_EFFORT)
            # A sample leaves the rest of each output unwritten.
            careful.outcome.findings = [f for f in careful.outcome.findings if f.line]
            yield careful.outcome
        with caller(checks=False) as quick:
            _try(quick, problem, novel, seed, effort=_REVERSED_EFFORT, **BACKWARDS.limits)
            yield BACKWARDS.explain(quick.outcome)


def _try(
    caller: Caller, problem: KernelProblem, case: Case, seed: int, **limits: Any
) -> tuple[str, int]:
    """Judge one case. Returns how much of it ran, if not all, and the effort that it took."""
    arguments = problem.arguments(case, np.random.default_rng([seed]))
    note, spent = "", limits["effort"]
    with judging(caller.outcome, caller.worker, case):
        try:
            reply = caller.call(arguments, device_bytes=_DEVICE_BYTES, **limits)
        except (CallError, WorkerEndedError):
            # Host code that goes on from an unfinished result may well give up.
            if caller.sample is None or faults(caller.outcome.findings):
                raise
            return _describe(caller.sample, judged=False), spent
        spent = reply["effort"]
        if caller.sample:
            note = _describe(
                caller.sample, judged=judge_sample(caller, problem, case, arguments, reply)
            )
        elif not Result(problem, case, arguments, reply["arrays"]).is_right_in_slices():
            trial = Trial(problem, case, arguments, problem.expected(arguments))
            caller.require_right(trial, reply["arrays"])
    return note, spent


def _describe(sample: Sample, *, judged: bool) -> str:
    blocks = f"{sample.blocks_run:,} of {sample.blocks:,} blocks"
    return blocks if judged else f"{blocks}, for launches and addresses but not values"


def _summary(notes: list[str]) -> str:
    samples = list(filter(None, notes))
    if not samples:
        return f"{len(notes)} at full size, run whole."
    which = "each" if len(samples) == len(notes) > 1 else len(samples)
    return f"{len(notes)} at full size, {which} as a sample: {'; '.join(samples)}."
