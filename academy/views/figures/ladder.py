"""The reference solutions' recorded speed, beside their library baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

from academy.course import load_course
from academy.errors import AcademyError
from academy.problems.base import COPY_BASELINE
from academy.results import Recording, load_results
from academy.views.figures.canvas import (
    AMBER,
    BLUE,
    GREY,
    LEFT,
    RIGHT,
    SMALL,
    Canvas,
    clip,
    rounded,
    text_width,
)
from academy.views.figures.figure import Figure

_ROW = 25
_PRECISION = {"sgemm": " fp32", "hgemm": " fp16"}


@dataclass(frozen=True)
class Ladder(Figure):
    device: str
    case: str
    unit: str
    #: In `unit`, for each exercise and each baseline.
    rates: dict[str, float]
    #: Each exercise's speed over its own baseline's.
    shares: dict[str, float]


def ladder(
    highlight: str | None = None,
    *,
    exercises: Sequence[str] | None = None,
    case: str | None = None,
    results: Recording | None = None,
) -> Ladder:
    """Bars for `exercises`: by default, all with the problem of `highlight`, or else SGEMM.

    `case` is a recorded one, such as "m=1024, n=1024, k=1024"; by default the headline.
    """
    recording, course = results or load_results(), load_course()
    if exercises is None:
        problem = course.exercise(highlight).problem if highlight else "sgemm"
        timed = {result.exercise for result in recording.results}
        rungs = [e for e in course.exercises if e.name in timed and e.problem == problem]
        # Past the first, an exercise with no goal for speed (one about a bug, say) is no rung.
        exercises = [e.name for e in rungs if e is rungs[0] or e.speed is not None]
    names = list(dict.fromkeys([*exercises, *filter(None, [highlight])]))
    rows = {name: recording.result(name, case) for name in names}
    if len({(row.case, row.baseline) for row in rows.values()}) != 1:
        raise AcademyError(
            "A ladder needs exercises that were timed at one size, against one baseline."
        )
    chosen = rows[highlight] if highlight else min(rows.values(), key=lambda row: row.seconds)
    by_bytes = chosen.baseline == COPY_BASELINE
    unit = "GB/s" if by_bytes else "TFLOP/s"
    rates, against = {}, {}
    baselines: dict[str, float] = {}
    for name, row in rows.items():
        amount = row.bytes / 1e9 if by_bytes else row.flops / 1e12
        against[name] = row.baseline + _PRECISION.get(course.exercise(name).problem, "")
        rates[name] = amount / row.seconds
        # The baseline is timed anew beside each exercise. Its best is shown, so that its bar is
        # the same whichever rung is chosen.
        best = baselines.get(against[name], 0.0)
        baselines[against[name]] = max(best, amount / row.baseline_seconds)
    shares = {name: row.ratio for name, row in rows.items()}
    canvas = Canvas(
        f"{chosen.exercise} reaches {_percent(chosen.ratio)} of {against[chosen.exercise]}"
    )
    canvas.note(f"Reference solutions, recorded on the {recording.device} at {chosen.case}.")
    canvas.text(RIGHT - 44, canvas.y + 8, unit, align="right", bold=True)
    canvas.text(RIGHT, canvas.y + 8, "share", align="right", bold=True)
    canvas.y += 18
    labels = {name: clip(name, 22) for name in (*rates, *baselines)}
    bars = LEFT + 8 + max(text_width(label, SMALL, bold=True) for label in labels.values())
    scale = (RIGHT - 84 - bars) / max(*rates.values(), *baselines.values())
    for baseline, limit in baselines.items():
        top = canvas.y
        for name in [*(name for name in rows if against[name] == baseline), baseline]:
            rate, bold, middle = rates.get(name, limit), name == highlight, canvas.y + _ROW / 2
            paint = AMBER if bold else BLUE if name in rates else GREY
            share = _percent(shares.get(name, 1))
            canvas.text(bars - 8, middle, labels[name], align="right", bold=bold)
            canvas.box(bars, canvas.y + 4, max(rate * scale, 1), _ROW - 8, paint)
            canvas.text(RIGHT - 44, middle, rounded(rate), align="right", bold=bold)
            canvas.text(RIGHT, middle, share, align="right", bold=bold)
            canvas.describe(f"{name}: {rounded(rate)} {unit}, {share}")
            canvas.y += _ROW
        x = bars + limit * scale
        canvas.line([(x, top), (x, canvas.y - 4)], GREY, dashed=True)
        canvas.y += 8
    return Ladder(canvas.finish(), recording.device, chosen.case, unit, rates | baselines, shares)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"
