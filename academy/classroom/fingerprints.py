"""What a verdict depends on beside the answer, in a form that is the same on every machine."""

from dataclasses import replace
from pathlib import Path

from academy.course import Exercise, include_dir
from academy.course.content import own_course_dir
from academy.course.files import read_bytes
from academy.course.headers import included_files
from academy.errors import AcademyError
from academy.grading import full_size
from academy.grading.many import grader_digest
from academy.toolchain.cache import digest

_MOST_COURSE_BYTES = 16 << 20


def fingerprint(exercise: Exercise) -> str:
    """Hints and titles are left out: mending one is no reason to grade a class again."""
    rules = replace(exercise, stub=Path(), solution=Path(), notebook=Path())
    rules = replace(rules, title="", summary="", hints=(), minutes=0, prerequisites=())
    tops = [top for top in (exercise.stub, exercise.solution) if top.exists()]
    files = [file for top in tops for file in included_files(top, [include_dir()])]
    problems = [content for name, content in course_files().items() if name.startswith("problems/")]
    contents = list(map(read_bytes, files))
    return digest(rules, contents, problems, grader_digest(), full_size.is_wanted())


def course_files() -> dict[str, bytes]:
    """What grading needs of an instructor's own course."""
    root = own_course_dir()
    if root is None:
        return {}
    files = [
        file
        for part in ("lessons", "solutions", "problems")
        for file in sorted((root / part).rglob("*"))
        if file.suffix in (".toml", ".py", ".cu", ".cuh", ".h", ".hpp") and file.is_file()
    ]
    if sum(file.stat().st_size for file in files) > _MOST_COURSE_BYTES:
        raise AcademyError(
            f"The code in {root} is over the limit of {_MOST_COURSE_BYTES >> 20} MiB."
        )
    return {file.relative_to(root).as_posix(): read_bytes(file) for file in files}
