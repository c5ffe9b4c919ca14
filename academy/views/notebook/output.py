"""Rendering a template into a cell's output. Whatever is not `Markup` is escaped."""

import functools
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers.c_like import CudaLexer
from pygments.lexers.python import PythonLexer
from rich.console import Console

from academy.views.finding import printable

_MOST_LINES, _MOST_CHARACTERS_IN_A_LINE = 200, 2000


@dataclass(frozen=True, repr=False)
class Output:
    html: str
    text: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class Shown:
    """A base for results whose numbers a cell can check, and that also show themselves."""

    _shown: Output = field(kw_only=True, compare=False)

    def _repr_html_(self) -> str:
        return self._shown.html

    def __repr__(self) -> str:
        return self._shown.text


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(values)


def as_text(show: Callable[[Console], None]) -> str:
    """What a terminal view prints, without its colours."""
    file = io.StringIO()
    show(Console(file=file, markup=False, emoji=False, soft_wrap=True, force_jupyter=False))
    return file.getvalue().rstrip()


def clipped(text: str) -> str:
    """Megabytes in one output would freeze the browser."""
    lines = printable(text).rstrip().split("\n")
    more = [f"... and {len(lines) - _MOST_LINES:,} more lines"] * (len(lines) > _MOST_LINES)
    limit = _MOST_CHARACTERS_IN_A_LINE
    return "\n".join([s[:limit] + "..." * (len(s) > limit) for s in lines[:_MOST_LINES]] + more)


def _prose(text: str) -> Markup:
    """Paragraphs, `code` and indented code. Nothing else is markup, so a * b * c stays as it is."""
    parser = MarkdownIt("zero", {"breaks": True}).enable(["backticks", "code", "newline"])
    return Markup(parser.render(clipped(text)))


def _cuda(code: str, suffix: str = ".cu") -> Markup:
    lexer = (PythonLexer if suffix == ".py" else CudaLexer)(stripnl=False)
    formatter = HtmlFormatter(nowrap=True, classprefix="cka-")
    return Markup(highlight(printable(code), lexer, formatter).rstrip("\n"))


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("academy.views.notebook"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"prose": _prose, "cuda": _cuda, "clipped": clipped}
    return environment
