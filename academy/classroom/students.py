"""Whose hand-ins a folder or a bulk download holds."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

from academy.classroom.archives import (
    File,
    RefusedError,
    files_at,
    files_in,
    is_clutter,
    opened,
    plain_name,
)
from academy.errors import AcademyError

#: "Ada Byron_4711_assignsubmission_file_", then a file's name unless it is a folder.
_MOODLE = re.compile(r"(?P<student>.+?)_assign(?:submission|feedback)_[a-z]+_?(?P<file>.*)")
#: "byronada_LATE_4711_90210_softmax-1.cu". A text or a link has no file's number. Under anonymous
#: grading it is "LATE_anon_xK3p9_90210_softmax-1.cu".
_CANVAS = re.compile(
    r"(?:(?:LATE_)?(?P<anonymous>anon_[A-Za-z0-9]+)|(?P<name>.*?)(?:_LATE|_late)?_(?P<id>\d+))"
    r"_(?:(?:\d+_)+|(?=(?:text|link)\.html$))(?P<file>.+)"
)
#: What Canvas adds to the name of a file that is uploaded again.
_CANVAS_VERSION = re.compile(r"(-\d+)?(-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})?(?=\.\w+$)")

_Source = Callable[[], Iterable[File]]


@dataclass
class Student:
    name: str
    _sources: list[_Source] = field(default_factory=list)

    def files(self) -> list[File]:
        """Read afresh each time, so that a large class is never in memory. Raises RefusedError."""
        return opened(file for source in self._sources for file in source())


@dataclass
class Roster:
    students: dict[str, Student] = field(default_factory=dict)
    #: Files beside the hand-ins that belong to nobody.
    ignored: list[str] = field(default_factory=list)

    def add(self, entry: str, is_folder: bool, source: _Source) -> None:
        if moodle := _MOODLE.fullmatch(entry):
            name, original = moodle["student"], moodle["file"]
        elif is_folder:
            name, original = entry, entry
        elif canvas := _CANVAS.fullmatch(entry):
            name = canvas["anonymous"] or f"{canvas['name']}_{canvas['id']}"
            original = _CANVAS_VERSION.sub("", canvas["file"])
        elif entry.lower().endswith(".zip"):
            name, original = entry[: -len(".zip")], entry
        else:
            self.ignored.append(entry)
            return
        student = self.students.setdefault(name, Student(name))
        student._sources.append(source if is_folder else partial(_renamed, source, original))

    def __iter__(self) -> Iterator[Student]:
        return iter(sorted(self.students.values(), key=lambda s: (s.name.casefold(), s.name)))


@contextmanager
def open_roster(submissions: Path) -> Iterator[Roster]:
    """`submissions` is a folder, or a zip of one."""
    roster = Roster()
    if submissions.is_dir():
        for path in sorted(submissions.iterdir()):
            if not is_clutter(path.name):
                is_folder = path.is_dir() or not (path.exists() or path.suffix.lower() == ".zip")
                roster.add(plain_name(path.name), is_folder, partial(_followed, path))
        yield _not_empty(roster, submissions)
        return
    try:
        archive = zipfile.ZipFile(submissions)
        files = list(files_in(archive))
    except (OSError, zipfile.BadZipFile, RefusedError) as error:
        raise AcademyError(f"{submissions} is neither a folder nor a zip: {error}") from error
    with archive:
        if _is_zipped_folder(files, plain_name(submissions.stem)):
            files = [replace(f, path=PurePosixPath(*f.path.parts[1:])) for f in files]
        for file in files:
            roster.add(file.path.parts[0], len(file.path.parts) > 1, partial(list, [file]))
        yield _not_empty(roster, submissions)


def _followed(path: Path) -> Iterator[File]:
    """A link that stands for a whole hand-in is the instructor's own."""
    if not path.exists():
        raise RefusedError(f"The link {plain_name(path.name)} leads nowhere.")
    return files_at(path.resolve())


def _is_zipped_folder(files: Sequence[File], zip_name: str) -> bool:
    """Zipping a folder puts it at the top, where it could be taken for the only student."""
    tops = {file.path.parts[:-1][:1] for file in files}
    if len(tops) != 1 or tops == {()}:
        return False
    inside = (file.path.parts[1] for file in files)
    return tops == {(zip_name,)} or any(_MOODLE.match(n) or _CANVAS.match(n) for n in inside)


def _renamed(source: _Source, name: str) -> Iterator[File]:
    return (replace(file, path=PurePosixPath(name or file.path)) for file in source())


def _not_empty(roster: Roster, submissions: Path) -> Roster:
    if not roster.students:
        raise AcademyError(f"{submissions} holds no hand-in: put a folder or a zip there for each.")
    return roster
