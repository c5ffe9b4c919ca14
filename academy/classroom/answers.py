"""Finding an exercise's answer among a student's files."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from academy.classroom.archives import File, RefusedError
from academy.classroom.assignment import Item
from academy.classroom.scoring import Mark, mark_without_verdict
from academy.course.files import digest, read_bytes
from academy.course.headers import included_names

MOST_SOURCE_BYTES, MOST_HEADERS = 1 << 20, 16
_MOST_LISTED = 4
_OTHER_ARCHIVES = (".7z", ".rar", ".tar", ".gz", ".tgz", ".xz", ".bz2")

#: An answer's files by relative path: its own first, then the headers that it includes.
Sources = dict[str, bytes]


def find_answer(files: Sequence[File], item: Item) -> Sources | Mark:
    """What to grade, or the mark if there is nothing to."""
    stub = item.exercise.stub
    found = [file for file in files if file.path.name.casefold() == stub.name]
    if not found:
        return mark_without_verdict(item, "missing", _why_missing(files, stub))
    if len(found) > 1:
        paths = ", ".join(str(file.path) for file in found[:_MOST_LISTED])
        message = f"{len(found)} candidates for {stub.name}: {paths}."
        return mark_without_verdict(item, "skipped", message)
    try:
        sources = _with_headers(found[0], files, stub.name)
    except RefusedError as error:
        return refused(item, error)
    untouched = digest(next(iter(sources.values()))) == digest(read_bytes(stub))
    if untouched and not item.exercise.solved:
        return mark_without_verdict(item, "todo", "The file is the stub, unchanged.")
    return sources


def _why_missing(files: Sequence[File], stub: Path) -> str:
    """With what may hold the answer after all: "softmax (1).cu", "softmax.cu.txt" or a .rar."""
    message = f"There is no file named {stub.name}."
    renamed = re.compile(rf"{re.escape(stub.stem)}([ .(]|[-_]\d)")
    for file in files:
        name = file.path.name.casefold()
        if name.endswith(_OTHER_ARCHIVES):
            return f"{message} {file.path} was not opened: only zips are."
        if renamed.match(name):
            return f"{message} {file.path} must have that name to count."
    return message


def refused(item: Item, error: RefusedError) -> Mark:
    return mark_without_verdict(item, "skipped", f"The hand-in is refused. {error}")


def _with_headers(answer: File, files: Sequence[File], name: str) -> Sources:
    """Headers are found in any letter case, as on the student's own Mac or Windows machine."""
    by_path = {str(file.path).casefold(): file for file in files}
    first = str(answer.path.with_name(name))
    contents = {first: answer.read(MOST_SOURCE_BYTES)}
    waiting = [first]
    for path in waiting:
        for included in included_names(contents[path]):
            header = posixpath.normpath(posixpath.join(posixpath.dirname(path), included))
            if header not in contents and (file := by_path.get(header.casefold())):
                contents[header] = file.read(MOST_SOURCE_BYTES)
                waiting.append(header)
            if len(contents) > 1 + MOST_HEADERS:
                raise RefusedError(f"{answer.path} includes more than {MOST_HEADERS} headers.")
    # The folders above them all would only make equal answers differ.
    top = posixpath.commonpath([posixpath.dirname(path) for path in contents])
    return {posixpath.relpath(path, top or "."): content for path, content in contents.items()}
