"""Where the shipped lessons and solutions are."""

from pathlib import Path

from academy.errors import AcademyError

_PACKAGE = Path(__file__).resolve().parents[1]


def content_dir() -> Path:
    """The folder that holds lessons/ and solutions/: the checkout, or else the wheel's copy."""
    for folder in (_PACKAGE.parent, _PACKAGE / "_content"):
        if (folder / "lessons").is_dir() and (folder / "solutions").is_dir():
            return folder
    raise AcademyError(
        f"There are no lessons/ and solutions/ beside or inside {_PACKAGE}. "
        "Restore them with git, or install the package again."
    )


def include_dir() -> Path:
    """The headers that exercises and solutions may include."""
    return content_dir() / "solutions" / "include"
