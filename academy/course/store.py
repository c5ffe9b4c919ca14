"""A JSON file of entries that several processes may update, and that is harmless when damaged."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from academy.course.files import digest, read_bytes, write_atomically
from academy.errors import AcademyError

FORMAT_VERSION = 1


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> dict[str, Any]:
        """The entries; none if the file is missing or damaged."""
        if not self.path.exists():
            return {}
        try:
            document = json.loads(read_bytes(self.path))
            if document["version"] > FORMAT_VERSION:
                raise AcademyError(
                    f"{self.path} was written by a newer CUDA Kernel Academy. Upgrade this one, "
                    "or delete that file: your answers are not in it."
                )
            entries: dict[str, Any] = document["entries"]
            return entries if document["checksum"] == _checksum(entries) else {}
        except (ValueError, TypeError, KeyError):
            return {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out. The system frees the lock of a process that is killed."""
        from filelock import FileLock

        with ExitStack() as stack:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.path.with_suffix(".lock")))
            except OSError as error:
                raise AcademyError(f"Cannot write {self.path}: {error.strerror}.") from error
            yield

    @contextmanager
    def edit(self) -> Iterator[dict[str, Any]]:
        """The entries, to be changed in place. They are saved unless the block raises."""
        with self.locked():
            entries = self.read()
            before = _checksum(entries)
            yield entries
            if _checksum(entries) != before:
                write_atomically(self.path, self.encode(entries))

    @staticmethod
    def encode(entries: dict[str, Any]) -> bytes:
        document = {"version": FORMAT_VERSION, "checksum": _checksum(entries), "entries": entries}
        return json.dumps(document, indent=1).encode()


def _checksum(entries: dict[str, Any]) -> str:
    """Damage can leave valid JSON. With this, no reader has to distrust an entry's shape."""
    return digest(json.dumps(entries).encode())
