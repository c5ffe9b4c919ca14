"""The operations that exercises set: entry point, cases, float64 reference and baseline."""

from academy.errors import AcademyError
from academy.problems.base import Problem
from academy.problems.gemm import Hgemm, Sgemm
from academy.problems.matvec import Matvec
from academy.problems.scale_shift import ScaleShift
from academy.problems.squares import Squares
from academy.problems.vector_add import VectorAdd

PROBLEMS: tuple[Problem, ...] = (Squares(), VectorAdd(), ScaleShift(), Matvec(), Sgemm(), Hgemm())


def find_problem(name: str) -> Problem:
    for problem in PROBLEMS:
        if problem.name == name:
            return problem
    known = ", ".join(problem.name for problem in PROBLEMS)
    raise AcademyError(f"There is no problem called {name!r}. The problems are: {known}.")
