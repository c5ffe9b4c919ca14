"""From what happened to a hand-in's file to its row of the grade book."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from academy.classroom.assignment import Item
from academy.grading.verdict import Verdict
from academy.problems import find_problem
from academy.problems.base import KernelProblem

_LONGEST_MESSAGE = 300

Status = Literal["passed", "failed", "skipped", "todo", "missing"]


@dataclass(frozen=True)
class Mark:
    """One student's result for one exercise. `score` is None where a person must decide."""

    item: Item
    status: Status
    score: float | None
    message: str
    verdict: Verdict | None = None
    #: The text of the hand-in's files, by the path that the verdict gives them.
    sources: Mapping[str, str] = field(default_factory=dict)


def mark_without_verdict(item: Item, status: Status, message: str) -> Mark:
    return Mark(item, status, None if status == "skipped" else 0, message)


def mark_of(item: Item, verdict: Verdict, sources: Mapping[str, str]) -> Mark:
    unmet = [check for check in verdict.checks if check.status == verdict.status != "passed"]
    message = f"{unmet[0].name}: {' '.join(unmet[0].message.split())}" if unmet else ""
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE] + "..."
    return Mark(item, verdict.status, score(item, verdict), message, verdict, sources)


def score(item: Item, verdict: Verdict) -> float | None:
    """A check that could not count hands its points on to the others, so a pass is worth it all."""
    if verdict.status in ("passed", "skipped"):
        return round(item.worth, 2) if verdict.status == "passed" else None
    statuses = {check.name: check.status for check in verdict.checks}
    if statuses.get("correctness") != "passed":
        return 0
    counted = [name for name in statuses if _counts(name, item, verdict)]
    # Being safe is part of being right; being quick is worth nothing without both.
    unsafe = statuses.get("safety") == "failed"
    earned = ["correctness"] if unsafe else [name for name in counted if statuses[name] == "passed"]
    won, possible = (sum(item.points.get(name, 0) for name in part) for part in (earned, counted))
    return round(item.worth * won / possible, 2) if possible else 0


def _counts(check: str, item: Item, verdict: Verdict) -> bool:
    exercise, problem = item.exercise, find_problem(item.exercise.problem)
    if check == "safety":
        return not exercise.needs
    if check == "efficiency":
        by_instruction = isinstance(problem, KernelProblem) and problem.instructions
        return bool(exercise.budgets or by_instruction)
    if check == "speed":
        # It is skipped for an unsafe answer, which loses it, and for noise, which must not.
        judged = verdict.check("speed").status != "skipped"
        withheld = any(c.name == "safety" and c.status == "failed" for c in verdict.checks)
        return verdict.backend == "gpu" and exercise.speed is not None and (judged or withheld)
    return check == "correctness"
