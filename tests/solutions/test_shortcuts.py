"""Answers that do none of the work, through the whole grader."""

import pytest

from academy.course import include_dir
from tests.solutions.grading import COURSE, explain, grade_text

LIBRARY_EXERCISES = [e for e in COURSE.exercises if e.solution.is_relative_to(include_dir())]


@pytest.mark.full
@pytest.mark.parametrize("exercise", LIBRARY_EXERCISES, ids=lambda exercise: exercise.name)
def test_including_the_librarys_own_header_fails(exercise, tmp_path):
    header = exercise.solution.relative_to(include_dir())
    verdict = grade_text(exercise.name, f'#include "{header}"\n', tmp_path)
    assert verdict.status == "failed", explain(verdict)
    assert f"{header}" in verdict.check("build").message
    assert "does not allow" in verdict.check("build").message


@pytest.mark.parametrize("exercise", LIBRARY_EXERCISES, ids=lambda exercise: exercise.name)
def test_no_exercise_may_use_its_own_solution(exercise):
    assert not any(exercise.solution.is_relative_to(include_dir() / use) for use in exercise.uses)
