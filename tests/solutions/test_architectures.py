"""The solutions build cleanly for the cards that learners own, from a T4 to an RTX 50."""

import pytest

from academy.course import include_dir
from academy.toolchain import Target, build
from tests.solutions.grading import COURSE

ARCHITECTURES = (75, 86, 89, 120)


@pytest.mark.full
@pytest.mark.parametrize("exercise", COURSE.exercises, ids=lambda exercise: exercise.name)
def test_a_solution_compiles_without_warnings(exercise):
    cards = [arch for arch in ARCHITECTURES if arch >= (exercise.min_arch or 0)]
    flags = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in cards]
    target = Target((*flags, "-c", "-Xcompiler", "-Wall,-Wextra"), ".o")
    assert build(exercise.solution, target, include_dirs=[include_dir()]).warnings == ""
