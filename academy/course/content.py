"""Where the shipped lessons and solutions are."""

import os
from pathlib import Path

from academy.errors import AcademyError

_PACKAGE = Path(__file__).resolve().parents[1]
#: What `--course` sets. As a variable, it also reaches notebooks and workers.
COURSE_VARIABLE = "ACADEMY_COURSE"


def content_dir() -> Path:
    """The folder that holds lessons/ and solutions/: the checkout, or else the wheel's copy."""
    for folder in (_PACKAGE.parent, _PACKAGE / "_content"):
        if (folder / "lessons").is_dir() and (folder / "solutions").is_dir():
            return folder
    raise AcademyError(
        f"There are no lessons/ and solutions/ beside or inside {_PACKAGE}. "
        "Restore them with git, or install the package again."
    )


def own_course_dir() -> Path | None:
    """An instructor's own lessons/, solutions/ and problems/, which add to the shipped ones."""
    if not (name := os.environ.get(COURSE_VARIABLE)):
        return None
    if not Path(name, "lessons").is_dir():
        raise AcademyError(f"{name} has no lessons/. `academy new-exercise` starts a course.")
    return Path(name).resolve()


def include_dir() -> Path:
    """The headers that exercises and solutions may include."""
    return content_dir() / "solutions" / "include"
