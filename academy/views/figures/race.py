"""The two accesses of a race."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from academy.errors import AcademyError
from academy.grading import Verdict
from academy.profiling import Profile
from academy.simulator.diagnosis.addresses import VERBS
from academy.simulator.records import Dim3, Finding, Site
from academy.views.figures.canvas import (
    AMBER,
    BLUE,
    BODY,
    LEFT,
    MONO_LETTER,
    SMALL,
    Canvas,
    Paint,
    clip,
)
from academy.views.figures.figure import INK, Figure
from academy.views.figures.requests import show_source

_DEED = re.compile(
    rf"(.+?) ({'|'.join(sorted(set(VERBS.values()), key=lambda v: (-len(v), v)))}) (.+)"
)
_ARROW_X, _ARROW_LENGTH = LEFT + 50, 36


@dataclass(frozen=True)
class Race(Figure):
    array: str | None
    index: tuple[int, ...] | None
    #: Of the two accesses, in the finding's order. The host and copies have no thread.
    lines: tuple[int, ...]
    threads: tuple[Dim3 | None, ...]


def race(source: Finding | Verdict | Profile) -> Race:
    """A race finding, or the first that a verdict or a profile holds."""
    findings = [source] if isinstance(source, Finding) else source.findings
    races = [finding for finding in findings if finding.kind == "race"]
    if not races:
        raise AcademyError("There is no race to draw.")
    finding = min(races, key=lambda each: each.severity != "error")
    sites = finding.sites[:2]
    deeds = [deed for site in sites if (deed := _DEED.fullmatch(site.label.replace("`", "")))]
    if len(deeds) < 2:
        raise AcademyError(f"Only one side of this race has a source line. {finding.message}")
    # Data flows down the page, and a finding puts the read first.
    (below, above), element = zip(sites, deeds, strict=True), deeds[0][3]
    reads = below[1][2].endswith("reads")
    canvas = Canvas(
        f"Nothing orders {'this write and this read of' if reads else 'these two writes to'} "
        f"{clip(element, 60)}"
    )
    canvas.y += 2
    _access(canvas, above[0], above[1][1], above[1][2], AMBER)
    _arrow(canvas, AMBER, above[1][2], down=True)
    _element(canvas, element)
    _arrow(canvas, BLUE if reads else AMBER, below[1][2], down=reads)
    _access(canvas, below[0], below[1][1], below[1][2], BLUE if reads else AMBER)
    canvas.y += 10
    if finding.severity == "error":
        result = "the read sees the old value or the new" if reads else "either value may stay"
        canvas.note(f"Either may come first, so {result}.")
    canvas.note(finding.advice.replace("`", ""))
    lines, threads = tuple(s.line for s in sites), tuple(s.thread for s in sites)
    return Race(canvas.finish(), finding.array, finding.index, lines, threads)


def _access(canvas: Canvas, site: Site, actor: str, verb: str, paint: Paint) -> None:
    top, where = canvas.y, Path(site.file).name
    if site.thread:
        actor = actor[0].upper() + actor[1:]
    canvas.describe(f"{actor} {verb} it in {where}")
    for row in textwrap.wrap(actor, 56):
        canvas.text(LEFT + 12, canvas.y + 8, row, BODY, bold=True)
        canvas.y += 17
    canvas.text(LEFT + 12, canvas.y + 6, clip(where, 60), alpha=0.75)
    canvas.y += 17
    show_source(canvas, site.file, site.line, LEFT + 12)
    canvas.y -= 6
    canvas.box(LEFT, top, 5, canvas.y - top, paint)


def _arrow(canvas: Canvas, paint: Paint, verb: str, *, down: bool) -> None:
    top, bottom = canvas.y + 4, canvas.y + _ARROW_LENGTH
    tail, tip, neck = (top, bottom, bottom - 10) if down else (bottom, top, top + 10)
    canvas.line([(_ARROW_X, tail), (_ARROW_X, neck)], paint, 3)
    canvas.polygon([(_ARROW_X - 7, neck), (_ARROW_X + 7, neck), (_ARROW_X, tip)], paint)
    canvas.text(_ARROW_X + 14, (top + bottom) / 2, verb, BODY)
    canvas.y = bottom + 4


def _element(canvas: Canvas, name: str) -> None:
    name = clip(name, 54)
    width = max(76, len(name) * SMALL * MONO_LETTER + 20)
    canvas.box(LEFT + 12, canvas.y, width, 28, Paint(INK, 0.18))
    canvas.text(LEFT + 12 + width / 2, canvas.y + 14, name, align="center", mono=True, bold=True)
    canvas.y += 28
