"""Which lane touches which sector of global memory."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from academy.views.figures.canvas import (
    BLUE,
    FAINT,
    LEFT,
    MONO_LETTER,
    RIGHT,
    SMALL,
    SPAN,
    Canvas,
    clip,
)
from academy.views.figures.figure import Figure
from academy.views.figures.requests import (
    Access,
    Traced,
    costliest,
    draw_lanes,
    introduce,
    lane_label,
)
from academy.words import plural

_SECTOR = 32
_HEIGHT = 120
_WIDEST = 52
#: In columns: the space that stands for any amount of memory left out.
_GAP = 0.3


@dataclass(frozen=True)
class Sectors(Figure):
    array: str
    line: int
    store: bool
    lanes: int
    #: Bytes for each lane.
    width: int
    sectors: int
    #: Bytes that several lanes share count once.
    useful_bytes: int
    moved_bytes: int


def sectors(
    traced: Traced, *, array: str | None = None, line: int | None = None, store: bool | None = None
) -> Sectors:
    """One warp's request to global memory: of those that match, the one that wastes the most."""
    access = costliest(traced, "global", _fewest, array=array, line=line, store=store)
    request, lanes, useful = access.request, len(access.offsets), _useful_bytes(access)
    touched = sorted({offset // _SECTOR for offset in access.offsets.values()})
    moved = _SECTOR * len(touched)
    canvas = Canvas(
        f"{plural(lanes, 'lane')} {'touches' if lanes == 1 else 'touch'} "
        f"{plural(len(touched), 'sector')} for {plural(useful, 'useful byte')}"
    )
    introduce(canvas, access)
    _draw(canvas, access, touched)
    canvas.legend(
        (BLUE, "bytes that a lane asked for"), *[(FAINT, "moved, not asked for")] * (useful < moved)
    )
    share = "every one" if useful == moved else f"{100 * useful / moved:.3g}%"
    canvas.note(
        f"Each column is one 32-byte sector, and memory moves whole sectors: {moved:,} bytes, of "
        f"which this request uses {share}. {_spacing(touched)}"
        + " Lanes that ask for the same bytes share them."
        * (useful < lanes * request.width)
    )
    return Sectors(
        canvas.finish(),
        *(access.array.name, request.line, request.store, lanes, request.width),
        *(len(touched), useful, moved),
    )


def _useful_bytes(access: Access) -> int:
    return len(set(access.offsets.values())) * access.request.width


def _fewest(access: Access) -> int:
    return math.ceil(_useful_bytes(access) / _SECTOR)


def _spacing(touched: list[int]) -> str:
    steps = {after - before for before, after in pairwise(touched)}
    if steps <= {1}:
        return "The sectors are neighbours." * bool(steps)
    if len(steps) == 1:
        return f"The sectors start {steps.pop() * _SECTOR:,} bytes apart."
    return f"Gaps stand for up to {(max(steps) - 1) * _SECTOR:,} bytes that are skipped."


def _draw(canvas: Canvas, access: Access, touched: list[int]) -> None:
    places = [0.0]
    for before, after in pairwise(touched):
        places.append(places[-1] + 1 + _GAP * (after > before + 1))
    pitch = min(_WIDEST, SPAN / (places[-1] + 1))
    start, width = LEFT + (SPAN - pitch * (places[-1] + 1)) / 2 + 0.75, pitch - 1.5
    left = {sector: start + pitch * place for sector, place in zip(touched, places, strict=True)}
    draw_lanes(
        canvas,
        {lane: (left[at // _SECTOR] + width / 2, BLUE) for lane, at in access.offsets.items()},
    )
    sharing = defaultdict(list)
    for lane, offset in access.offsets.items():
        sharing[offset].append(lane)
    size = access.request.width
    height = _HEIGHT * size / _SECTOR
    for sector, x in left.items():
        for slot in range(_SECTOR // size):
            lanes = sharing.get(sector * _SECTOR + slot * size)
            label = lane_label(lanes, width) if lanes else ""
            canvas.cell(
                x, canvas.y + slot * height, width, height - 1, BLUE if lanes else FAINT, label
            )
    canvas.y += _HEIGHT + 10
    first, last = (clip(access.element(at), 26) for at in (min(sharing), max(sharing) + size - 1))
    if first == last or len(touched) == 1:
        label = first if first == last else f"{first} to {last}"
        canvas.text(LEFT + SPAN / 2, canvas.y, label, align="center", mono=True)
    else:
        needed = (len(first + last) + 3) * SMALL * MONO_LETTER
        edge = min(start, LEFT + (SPAN - needed) / 2)
        canvas.text(edge, canvas.y, first, mono=True)
        canvas.text(RIGHT + LEFT - edge, canvas.y, last, align="right", mono=True)
    canvas.y += 14
