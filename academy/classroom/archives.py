"""Folders and zips as lists of files. Nothing is ever unpacked to disk."""

import io
import os
import posixpath
import re
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from lzma import LZMAError
from pathlib import Path, PurePosixPath

MOST_ZIP_BYTES, MOST_UNPACKED_BYTES, MOST_FILES = 50 << 20, 200 << 20, 5000
_DEEPEST_ZIP = 2
_UTF8_FLAG = 0x800
_DAMAGE = (zipfile.BadZipFile, zlib.error, LZMAError, EOFError, RuntimeError, ValueError, OSError)


class RefusedError(Exception):
    """A hand-in cannot be read. That concerns its student alone."""


@dataclass(frozen=True)
class File:
    path: PurePosixPath
    size: int
    #: Given a number, at most that many of its first bytes.
    head: Callable[[int], bytes]
    #: Where it points, if it is a link.
    link: str | None = None

    def read(self, limit: int) -> bytes:
        # The size that a zip states is only a claim.
        with _reading(self.path):
            content = b"" if self.size > limit else self.head(limit + 1)
        if max(self.size, len(content)) > limit:
            raise RefusedError(f"{self.path} is larger than the limit of {limit >> 20} MiB.")
        return content


def is_clutter(name: str) -> bool:
    """What systems and tools leave about: .DS_Store, ._x.cu, .git, .venv, __MACOSX."""
    return name.startswith(".") or name == "__MACOSX"


def files_at(path: Path) -> Iterator[File]:
    """The file itself, or those in the folder. Paths start at its name; links are not followed."""
    name = PurePosixPath(plain_name(path.name))
    with _reading(name):
        if path.is_symlink():
            yield File(name, 0, lambda _: b"", link=str(path.readlink()))
        elif path.is_file():
            yield File(name, path.stat().st_size, partial(_head_of_file, path))
        elif path.is_dir():
            for child in sorted(path.iterdir()):
                if not is_clutter(child.name):
                    yield from (replace(f, path=name / f.path) for f in files_at(child))


def files_in(archive: zipfile.ZipFile) -> Iterator[File]:
    """Paths are as the zip gives them, so they may leave it."""
    for member in archive.infolist():
        path = PurePosixPath(plain_name(_name_of(member)).replace("\\", "/"))
        leaves = path.is_absolute() or ".." in path.parts
        is_folder = not path.parts or member.filename.endswith(("/", "\\"))
        if not leaves and (is_folder or any(map(is_clutter, path.parts))):
            continue
        head = partial(_head_of_member, archive, member)
        with _reading(path):
            is_link = stat.S_ISLNK(member.external_attr >> 16)
            link = head(4096).decode(errors="replace") if is_link else None
        yield File(path, member.file_size, head, link)


def opened(files: Iterator[File], depth: int = 0) -> list[File]:
    """One student's files, with those of each zip in its place. Raises RefusedError."""
    found: list[File] = []
    zipped = 0
    for count, file in enumerate(files, start=1):
        _refuse_if_it_leaves(file, below=0 if depth else 1)
        if file.link is None and file.path.suffix.lower() == ".zip" and depth < _DEEPEST_ZIP:
            zipped += file.size
            if zipped > MOST_ZIP_BYTES:
                raise RefusedError(
                    f"{file.path} is over the limit of {MOST_ZIP_BYTES >> 20} MiB of zips."
                )
            found += _unzipped(file, depth)
        elif file.link is None:
            found.append(file)
        if max(count, len(found)) > MOST_FILES:
            raise RefusedError(f"It holds more than {MOST_FILES:,} files.")
    return found


def _unzipped(file: File, depth: int) -> list[File]:
    with _reading(file.path):
        archive = zipfile.ZipFile(io.BytesIO(file.read(MOST_ZIP_BYTES)))
    if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
        raise RefusedError(f"{file.path} unpacks to more than {MOST_UNPACKED_BYTES >> 20} MiB.")
    return [replace(f, path=file.path / f.path) for f in opened(files_in(archive), depth + 1)]


def _refuse_if_it_leaves(file: File, *, below: int) -> None:
    """The first `below` parts of its path are the student's folder, and not inside that."""
    if file.path.is_absolute() or ".." in file.path.parts or re.match(r"\w:/", str(file.path)):
        raise RefusedError(f"The path {file.path} leaves the hand-in's folder.")
    if file.link is not None:
        target = posixpath.normpath(posixpath.join("", *file.path.parts[below:-1], file.link))
        if target.startswith("/") or target.split("/")[0] == ".." or len(file.path.parts) == below:
            raise RefusedError(f"The link {file.path} leaves the hand-in's folder.")


@contextmanager
def _reading(path: PurePosixPath) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise RefusedError(f"{path} cannot be read: {reason}.") from error


def _head_of_file(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def _head_of_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, count: int) -> bytes:
    with archive.open(member) as file:
        return file.read(count)


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without the flag that says so."""
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def plain_name(name: str) -> str:
    """One spelling for an accent, which macOS stores apart from its letter."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))
