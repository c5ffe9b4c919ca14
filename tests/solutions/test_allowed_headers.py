"""A header that an exercise allows must be one that an answer can really include."""

from pathlib import Path

from academy.course import include_dir
from academy.grading.includes import forbidden_headers, included_files
from tests.solutions.grading import COURSE


def test_no_allowed_header_includes_a_forbidden_one():
    for exercise in COURSE.exercises:
        for place in (include_dir() / use for use in exercise.uses):
            for header in filter(Path.is_file, [place, *place.rglob("*")]):
                included = included_files(header, [include_dir()])
                assert not forbidden_headers(header, included, exercise.uses), exercise.name
