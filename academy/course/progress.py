"""Each exercise's last verdict, and how many of its hints are open."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from academy.course.store import Store


@dataclass(frozen=True)
class Graded:
    key: str
    """The grader's fingerprint of everything that the verdict depends on."""
    digest: str
    """`Workspace.digest` of the answer that was graded."""
    verdict: dict[str, Any]
    """One entry of `results` in the grade JSON."""


class Progress:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._store = Store(path)

    def graded(self) -> dict[str, Graded]:
        """The last grading of each exercise that has had one, by name."""
        entries = self._store.read()
        return {name: Graded(**e["graded"]) for name, e in entries.items() if "graded" in e}

    def verdict(self, name: str, key: str) -> dict[str, Any] | None:
        """The last verdict, if it was recorded under this key."""
        last = self.graded().get(name)
        return last.verdict if last and last.key == key else None

    def record(self, name: str, *, key: str, digest: str, verdict: Mapping[str, Any]) -> None:
        graded = {"key": key, "digest": digest, "verdict": dict(verdict)}
        with self._store.edit() as entries:
            entries.setdefault(name, {})["graded"] = graded

    def hints_open(self, name: str) -> int:
        return int(self._store.read().get(name, {}).get("hints", 0))

    def open_hint(self, name: str, available: int) -> int:
        """Open one more hint if there is one, and return how many are open."""
        with self._store.edit() as entries:
            entry = entries.setdefault(name, {})
            entry["hints"] = min(entry.get("hints", 0) + 1, available)
        return int(entry["hints"])
