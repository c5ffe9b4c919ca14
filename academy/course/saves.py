"""Notices when the learner saves a file.

This polls, by path. WSL's mounts of Windows drives, and many network and container mounts, send no
change events; and an editor that saves by renaming replaces the file that an event would follow.
A few dozen `stat` calls a few times a second cost nothing.
"""

import time
from collections.abc import Iterable
from pathlib import Path

POLL_SECONDS = 0.15

_Stamp = tuple[int, int, int, int]


class SaveWatcher:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._reported = {path: stamp_of(path) for path in paths}
        self._seen = dict(self._reported)

    def wait(self) -> list[Path]:
        """Block until some files have been saved, and return them."""
        while not (saved := self.poll()):
            time.sleep(POLL_SECONDS)
        return saved

    def poll(self) -> list[Path]:
        """The files saved since they were last reported.

        A file counts once it looks the same on two polls in a row, so that it is not read while
        its editor has moved it aside or is halfway through writing it.
        """
        before, self._seen = self._seen, {path: stamp_of(path) for path in self._seen}
        saved = {
            path: stamp
            for path, stamp in self._seen.items()
            if stamp is not None and stamp == before[path] and stamp != self._reported[path]
        }
        self._reported |= saved
        return list(saved)


def stamp_of(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
