"""The verdicts of a class so far, kept in its output folder so that a run can resume."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from academy.course.files import write_atomically
from academy.course.store import Store
from academy.errors import AcademyError
from academy.grading.exercise import fresh_seed


class Gradebook:
    """Each result is a file, named for all that it depends on."""

    def __init__(self, out: Path) -> None:
        self._folder = out / ".verdicts"
        self._run = Store(out / "run.json")

    def seed(self, requested: int | None) -> int:
        """The one that is recorded, unless another is asked for."""
        with self._run.edit() as run:
            run["seed"] = run.get("seed", fresh_seed()) if requested is None else requested
        return int(run["seed"])

    def get(self, key: str) -> dict[str, Any] | None:
        return Store(self._folder / f"{key}.json").read() or None

    def put(self, key: str, result: dict[str, Any]) -> None:
        write_atomically(self._folder / f"{key}.json", Store.encode(result))


@contextmanager
def open_gradebook(out: Path) -> Iterator[Gradebook]:
    if out.exists() and not out.is_dir():
        raise AcademyError(f"{out} is a file. Name a folder for the results.")
    (out / ".verdicts").mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".verdicts" / "lock").acquire(timeout=0)
    except Timeout:
        raise AcademyError(f"Another command is grading into {out}.") from None
    with lock:
        yield Gradebook(out)
