"""The operations that exercises set: entry point, cases, float64 reference and baseline."""

import functools
import importlib
import inspect
from pathlib import Path
from types import ModuleType

from academy.errors import AcademyError
from academy.problems.base import Problem
from academy.problems.gemm import Hgemm, Sgemm
from academy.problems.matvec import Matvec
from academy.problems.scale_shift import ScaleShift
from academy.problems.squares import Squares
from academy.problems.vector_add import VectorAdd

#: Module 01's, which several exercises share. Each of the others is in a file of its own name.
PROBLEMS: tuple[Problem, ...] = (Squares(), VectorAdd(), ScaleShift(), Matvec(), Sgemm(), Hgemm())


@functools.cache
def find_problem(name: str) -> Problem:
    """Only the file that holds it is imported."""
    for problem in PROBLEMS:
        if problem.name == name:
            return problem
    if file := _files().get(name):
        return problem_in(
            importlib.import_module(f"{__name__}.{file.parent.name}.{file.stem}"), name
        )
    known = ", ".join(problem_names())
    raise AcademyError(f"There is no problem called {name!r}. The problems are: {known}.")


def problem_names() -> list[str]:
    return [*(problem.name for problem in PROBLEMS), *_files()]


def problem_in(module: ModuleType, name: str) -> Problem:
    for _, class_ in inspect.getmembers(module, inspect.isclass):
        if vars(class_).get("name") == name:
            problem: Problem = class_()
            return problem
    raise AcademyError(f"{module.__file__} has no problem class whose `name` is {name!r}.")


def _files() -> dict[str, Path]:
    files = sorted(Path(__file__).parent.glob("*/[a-z]*.py"))
    return {file.stem.replace("_", "-"): file for file in files}
