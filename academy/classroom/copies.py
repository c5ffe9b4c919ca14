"""The files that make up a working copy of the academy, for an edition or an autograder."""

from collections.abc import Iterator
from pathlib import Path

from academy.course import content_dir, include_dir
from academy.course.headers import included_names
from academy.errors import AcademyError

PROGRAM = ("academy", "tensorcraft_ops", "pyproject.toml", "constraints.txt")


def checkout() -> Path:
    if not (content_dir() / "pyproject.toml").is_file():
        raise AcademyError("This copies the academy's own files, so run it from a clone.")
    return content_dir()


def files_under(root: Path, *parts: str) -> Iterator[tuple[str, Path]]:
    """Each file of these files and folders, with its path from `root`."""
    for part in parts:
        for file in [root / part, *sorted((root / part).rglob("*"))]:
            relative = file.relative_to(root)
            made = any(name.startswith(".") or name == "__pycache__" for name in relative.parts)
            if file.is_file() and not made:
                yield relative.as_posix(), file


def shipped_headers(code: bytes) -> Iterator[Path]:
    return (path for name in included_names(code) if (path := include_dir() / name).is_file())
