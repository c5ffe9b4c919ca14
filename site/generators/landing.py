"""The landing page's verdict and pictures, made by grading and profiling shipped files."""

import contextlib
import functools
import io

from rich.console import Console
from rich.terminal_theme import TerminalTheme

from academy.course import load_course
from academy.errors import AcademyError
from academy.grading import Verdict, grade_exercise
from academy.profiling import profile_exercise
from academy.views import figures
from academy.views.verdict import show_verdict
from generators.embedding import embed

_FAULTY = "fix-the-race"
_ANSI = "1b2330 ff9d5c 7fd6a8 f2cc60 79b8ff d2a8ff 76d5e8 dfe6f0"


def repository_link(address: str | None) -> str:
    return f"The repository is at <{address}>." if address else ""


@functools.cache
def _verdict() -> Verdict:
    exercise = load_course().exercise(_FAULTY)
    verdict = grade_exercise(exercise, exercise.stub, backend="sim", seed=0)
    if verdict.status != "failed":
        raise AcademyError(f"The landing page shows {_FAULTY} failing, but it is {verdict.status}.")
    return verdict


def _terminal() -> str:
    console = Console(file=io.StringIO(), record=True, markup=False, highlight=False, width=1000)
    # The view names files from the current folder.
    with contextlib.chdir(_verdict().file.parent):
        show_verdict(_verdict(), console)
    colours = [(r, g, b) for r, g, b in map(bytes.fromhex, _ANSI.split())]
    theme = TerminalTheme(colours[0], colours[-1], colours)
    printed = console.export_html(theme=theme, inline_styles=True, code_format="{code}")
    # A block for each line lets the page wrap it with a hanging indent.
    parts = ("".join(f"<div>{s}</div>" for s in p.splitlines()) for p in printed.split("\n\n"))
    body = "".join(f"<section>{part}</section>" for part in parts)
    command = f"academy grade {_FAULTY} --file {_verdict().file.name} --seed {_verdict().seed}"
    return embed(f'<div class="terminal"><header>{command}</header>{body}</div>')


@functools.cache
def _sectors(name: str) -> str:
    exercise = load_course().exercise(name)
    profile = profile_exercise(exercise, exercise.solution, sizes={"m": 32, "n": 32, "k": 32})
    return embed(figures.sectors(profile, array="c", store=True).html)


GENERATORS = {
    "failing-verdict": _terminal,
    "race-picture": lambda: embed(figures.race(_verdict()).html),
    "scattered-picture": lambda: _sectors("sgemm-naive"),
    "coalesced-picture": lambda: _sectors("sgemm-coalesced"),
}
