"""The solutions build cleanly for the cards that learners own, from a T4 to an RTX 50."""

import pytest

from academy.course import include_dir
from academy.problems import find_problem
from academy.toolchain import Target, build, generated_source
from tests.solutions.grading import COURSE

ARCHITECTURES = (75, 86, 89, 120)
IN_CUDA_ALONE = [e for e in COURSE.exercises if e.needs in ((), ("sm_90",))]


@pytest.mark.full
@pytest.mark.parametrize("exercise", IN_CUDA_ALONE, ids=lambda exercise: exercise.name)
def test_a_solution_compiles_without_warnings(exercise):
    cards = (
        ["90a"] if exercise.needs else [a for a in ARCHITECTURES if a >= (exercise.min_arch or 0)]
    )
    flags = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in cards]
    target = Target((*flags, "-c", "-Xcompiler", "-Wall,-Wextra"), ".o")
    # Its wrapper is what instantiates a template.
    wrapper = getattr(find_problem(exercise.problem), "wrapper", "")
    unit = generated_source(f'#include "{exercise.solution}"\n{wrapper}')
    assert build(unit, target, include_dirs=[include_dir()]).warnings == ""
