"""TeX in a page becomes SVG at build time, so that a reader needs no script or font for it."""

import html
import io
import re

from matplotlib import rc_context
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import math_to_image

from academy.errors import AcademyError
from academy.views.figures.figure import INK

_FORMULA = re.compile(r'(<(?:span|div) class="arithmatex">)\\[(\[](.*?)\\[)\]](?=</)', re.DOTALL)
_POINTS = 100


def typeset(page: str) -> str:
    return _FORMULA.sub(lambda match: match[1] + _svg(html.unescape(match[2])), page)


def _svg(tex: str) -> str:
    file, font = io.BytesIO(), FontProperties(size=_POINTS, math_fontfamily="stix")
    try:
        with rc_context({"svg.fonttype": "path", "savefig.transparent": True}):
            depth = math_to_image(f"${' '.join(tex.split())}$", file, font, format="svg", color=INK)
    except ValueError as error:
        raise AcademyError(f"Matplotlib's mathtext cannot typeset a formula: {error}") from error
    document = file.getvalue().decode()
    [width] = re.findall(r'<svg[^>]* width="([\d.]+)pt"', document)
    [box] = re.findall(r'<svg[^>]* (viewBox="[^"]*")', document)
    body = document[document.index('<g id="figure_1">') :].replace(INK, "currentColor")
    style = f"width:{float(width) / _POINTS:.2f}em;vertical-align:{-depth / _POINTS:.2f}em"
    return f'<svg {box} role="img" aria-label="{html.escape(tex)}" style="{style}">{body}'
