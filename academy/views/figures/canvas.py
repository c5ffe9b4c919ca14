"""A page that grows downwards, with the few shapes and colours that every picture shares."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure as Plot
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from academy.views.figures.figure import INK, WIDTH, Drawing, themed

LEFT, RIGHT = 8, WIDTH - 8
SPAN = RIGHT - LEFT
SMALL, BODY, TITLE = 11.5, 12.5, 15.5
#: How much of its size a letter of code takes across.
MONO_LETTER = 0.605

Point = tuple[float, float]
Align = Literal["left", "center", "right"]


@dataclass(frozen=True)
class Paint:
    """A fill, and the colour of text on it."""

    colour: str
    alpha: float = 1
    text: str = INK


# Blue and amber differ in lightness too, and both stand out on white and on near-black.
BLUE = Paint("#2f74d0", text="#ffffff")
AMBER = Paint("#eb9412", text="#1a1200")
FAINT = Paint(INK, 0.12)
GREY = Paint(INK, 0.45)


def clip(text: str, letters: int) -> str:
    return text if len(text) <= letters else text[: letters - 1] + "…"


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class Canvas:
    """`y` is the top of the free space. Headings, code and notes also make up the alt text."""

    def __init__(self, title: str) -> None:
        self.y: float = 8
        # Made in `finish`, since an artist takes on the style that is current when it is made.
        self._artists: list[Callable[[], Artist]] = []
        self._said: list[str] = []
        self._title = title
        self._paragraph(title, TITLE, bold=True)
        self.y += 2

    def note(self, text: str) -> None:
        self._paragraph(text, BODY, alpha=0.82)

    def code(self, number: int, text: str, x: float = LEFT) -> None:
        """A line of source, of which at most three rows are shown."""
        label = f"{number} │ "
        letters = int((RIGHT - 4 - x) / (SMALL * MONO_LETTER)) - len(label)
        rows = textwrap.wrap(text.strip(), letters, max_lines=3, placeholder=" …")
        if not rows:
            return
        self.describe(f"Line {number}: {' '.join(rows)}")
        self.box(x, self.y, RIGHT - x, 16 * len(rows) + 6, Paint(INK, 0.07))
        self.text(x + 4, self.y + 11, label, mono=True, alpha=0.65)
        for row in rows:
            self.text(x + 4 + len(label) * SMALL * MONO_LETTER, self.y + 11, row, mono=True)
            self.y += 16
        self.y += 12

    def legend(self, *entries: tuple[Paint, str]) -> None:
        x: float = LEFT
        for paint, label in entries:
            width = 30 + text_width(label, SMALL)
            if x + width - 14 > RIGHT:
                x, self.y = LEFT, self.y + 18
            self.box(x, self.y + 3, 11, 11, paint)
            self.text(x + 16, self.y + 8.5, label)
            x += width
        self.y += 24

    def describe(self, text: str) -> None:
        """Words for those who cannot see the picture."""
        self._said.append(text if text.endswith((".", ";")) else f"{text}.")

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: float = SMALL,
        align: Align = "left",
        *,
        colour: str = INK,
        alpha: float = 1,
        bold: bool = False,
        mono: bool = False,
        angle: float = 0,
    ) -> None:
        """`y` is the middle of a digit's height."""
        self._artists.append(
            partial(
                Text,
                *(x, y + 0.35 * size, _legible(text)),
                color=colour,
                alpha=alpha,
                fontsize=size,
                fontfamily="DejaVu Sans Mono" if mono else "DejaVu Sans",
                fontweight="bold" if bold else "normal",
                horizontalalignment=align,
                rotation=angle,
                rotation_mode="anchor",
                parse_math=False,
                usetex=False,
            )
        )

    def box(self, x: float, y: float, width: float, height: float, paint: Paint) -> None:
        self.boxes([(x, y, width, height)], paint)

    def boxes(self, frames: Sequence[tuple[float, float, float, float]], paint: Paint) -> None:
        """As one shape, so that no seam shows where they touch."""
        corners = [[(x, y), (x + w, y), (x + w, y + h), (x, y + h)] for x, y, w, h in frames]
        if corners:
            outline = Path.make_compound_path_from_polys(np.array(corners))
            self._artists.append(partial(PathPatch, outline, **_filled(paint)))

    def cell(
        self, x: float, y: float, width: float, height: float, paint: Paint, label: str
    ) -> None:
        """A box with a label as large as fits, or none if it could not be read."""
        self.box(x, y, width, height, paint)
        size = min(SMALL, height - 2, (width - 1.5) / (0.64 * max(len(label), 2)))
        if label and size >= 8:
            self.text(x + width / 2, y + height / 2, label, size, "center", colour=paint.text)

    def dot(self, x: float, y: float, paint: Paint, radius: float = 4) -> None:
        self._artists.append(partial(Circle, (x, y), radius, **_filled(paint)))

    def ring(self, x: float, y: float, radius: float) -> None:
        self._artists.append(
            partial(Circle, (x, y), radius, fill=False, edgecolor=INK, linewidth=1.3)
        )

    def polygon(self, points: Sequence[Point], paint: Paint) -> None:
        self._artists.append(partial(Polygon, points, **_filled(paint)))

    def line(
        self, points: Sequence[Point], paint: Paint, width: float = 1, *, dashed: bool = False
    ) -> None:
        self._artists.append(
            partial(
                Line2D,
                *np.transpose(points),
                color=to_rgba(paint.colour, paint.alpha),
                linewidth=width,
                linestyle=(0, (4, 3)) if dashed else "-",
                solid_capstyle="butt",
            )
        )

    def finish(self) -> Drawing:
        height, output = math.ceil(self.y + 2), io.StringIO()
        # A notebook's own style must not reach the picture, and the reader's browser has the fonts.
        with matplotlib.style.context(["default", {"svg.fonttype": "none"}]):
            plot = Plot(figsize=(WIDTH / 72, height / 72), frameon=False)
            axes = plot.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
            axes.set_axis_off()
            for order, make in enumerate(self._artists):
                axes.add_artist(make()).set(zorder=order, clip_on=False)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                plot.savefig(output, format="svg")
        alt = _legible(" ".join(self._said))
        return Drawing(self._title, alt, height, themed(output.getvalue()))

    def _paragraph(self, text: str, size: float, *, bold: bool = False, alpha: float = 1) -> None:
        self.describe(text)
        for row in _wrap(_legible(text), size, bold):
            self.text(LEFT, self.y + 0.65 * size, row, size, bold=bold, alpha=alpha)
            self.y += 1.32 * size
        self.y += 5


@cache
def text_width(text: str, size: float, bold: bool = False) -> float:
    """In DejaVu Sans, which is as wide as any font that a browser may put in its place."""
    weight = "bold" if bold else "normal"
    font = FontProperties(family="DejaVu Sans", style="normal", weight=weight, size=size)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def _wrap(text: str, size: float, bold: bool) -> list[str]:
    rows: list[str] = []
    used = math.inf
    for word in re.findall(r"\S{1,36}", text):
        width = text_width(word, size, bold) + 0.4 * size
        if used + width > SPAN:
            rows.append(word)
            used = width
        else:
            rows[-1] += f" {word}"
            used += width
    return rows


def _filled(paint: Paint) -> dict[str, Any]:
    return {"facecolor": to_rgba(paint.colour, paint.alpha), "edgecolor": "none", "linewidth": 0}


def _legible(text: str) -> str:
    """XML has no way to hold control characters, or a path's undecodable bytes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)
