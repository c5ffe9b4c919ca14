"""Who grades an exercise that has needs, and so cannot run on the simulator."""

from collections.abc import Callable

from academy.backends import Card
from academy.grading.answer import Answer
from academy.grading.on_card import grade_on_card_alone
from academy.grading.python_answers import grade_luisa
from academy.grading.tasks import grade_tasks
from academy.grading.verdict import Verdict
from academy.problems.base import Problem
from academy.problems.hosted import LuisaProblem, TaskGraphProblem


def grader_for(problem: Problem) -> Callable[[Answer, Card | None, int, Verdict], Verdict]:
    """It takes the seed, and a verdict to which it adds the checks."""
    if isinstance(problem, LuisaProblem):
        return grade_luisa
    return grade_tasks if isinstance(problem, TaskGraphProblem) else grade_on_card_alone
