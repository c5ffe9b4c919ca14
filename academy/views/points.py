"""What a learner's verdicts would earn in an assignment."""

from collections.abc import Sequence

from academy.classroom.assignment import Item
from academy.classroom.scoring import score
from academy.grading.verdict import Verdict
from academy.views.console import plain_console


def show_points(items: Sequence[Item], verdicts: Sequence[Verdict]) -> None:
    won = sum(score(item, verdict) or 0 for item, verdict in zip(items, verdicts, strict=True))
    plain_console().print(
        f"\n{won:g} of {sum(item.worth for item in items):g} points", style="bold"
    )
