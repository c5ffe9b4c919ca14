"""A finished picture, and the SVG that lets it follow a page's theme."""

import re
from dataclasses import dataclass, field
from html import escape
from pathlib import Path

from academy.errors import AcademyError

#: In the picture's own units. It is narrow so that its text stays legible on a phone.
WIDTH = 440
#: Whatever is drawn in this colour takes the colour of the page's text.
INK = "#010203"

_SHOWN_WIDTH = 570
_FONTS = {
    "DejaVu Sans Mono": "Menlo, Consolas, 'Liberation Mono', monospace",
    "DejaVu Sans": "Helvetica, Arial, 'Liberation Sans', sans-serif",
}
# An image cannot see the page around it, so it brings a background that suits its own ink.
_OWN_THEME = (
    "<style>svg{color:#1c2128}.paper{fill:#fff}@media(prefers-color-scheme:dark)"
    "{svg{color:#e6e9ee}.paper{fill:#1b1e24}}</style>"
    '<rect class="paper" width="100%" height="100%" rx="6" fill="#fff"/>'
)


@dataclass(frozen=True)
class Drawing:
    title: str
    alt: str
    height: float
    #: SVG elements.
    body: str = field(repr=False)


@dataclass(frozen=True)
class Figure:
    """Shows itself in Jupyter. Each kind of picture adds the numbers that it shows."""

    drawing: Drawing = field(repr=False)

    @property
    def title(self) -> str:
        return self.drawing.title

    @property
    def alt(self) -> str:
        """Everything that the picture says, in words."""
        return self.drawing.alt

    @property
    def html(self) -> str:
        """For use inside a page, whose text colour it takes."""
        style = f"display:block;width:100%;max-width:{_SHOWN_WIDTH}px;height:auto;margin:.8em 0"
        return self._svg(f'class="academy-figure" style="{style}"', "")

    @property
    def svg(self) -> str:
        """For use as a file."""
        height = self.drawing.height * _SHOWN_WIDTH / WIDTH
        return self._svg(f'width="{_SHOWN_WIDTH}" height="{height:.0f}"', _OWN_THEME)

    def save(self, path: str | Path) -> None:
        if Path(path).suffix.lower() != ".svg":
            raise AcademyError(f"A figure is saved as SVG, so {path} must end in .svg.")
        try:
            Path(path).write_text(self.svg + "\n", encoding="utf-8")
        except OSError as error:
            raise AcademyError(f"Cannot write {path}: {error.strerror}.") from error

    def _repr_html_(self) -> str:
        return self.html

    def _svg(self, attributes: str, backdrop: str) -> str:
        # The class keeps MathJax away from a $ in the user's code.
        return (
            '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
            f'viewBox="0 0 {WIDTH} {self.drawing.height:.0f}" role="img" '
            f'aria-label="{escape(self.alt)}" {attributes}>'
            f'{backdrop}<g class="mathjax_ignore">{self.drawing.body}</g></svg>'
        )


def themed(document: str) -> str:
    """The elements of Matplotlib's SVG, fit to stand in a page beside other pictures."""

    def restyle(tag: re.Match[str]) -> str:
        text = tag[0].replace(INK, "currentColor")
        for ours, common in _FONTS.items():
            text = text.replace(f"'{ours}'", common)
        return text

    body = document[document.index('<g id="figure_1">') : document.rindex("</svg>")]
    body = re.sub(r'(<g|<image[^>]*?) id="[^"]*"', r"\1", body)
    return re.sub(r">\s+<", "><", re.sub(r"<[^>]*>", restyle, body))
