"""Grading one answer, on whichever machine: a job carries all that is not installed there."""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from academy.backends.worker import Worker
from academy.classroom.answers import Sources
from academy.errors import AcademyError, MachineError, machine_trouble
from academy.processes.limits import ProcessLimits
from academy.processes.sandbox import MEMORY_BYTES

#: Around the limits on each build and each call, for whatever those miss.
_LIMITS = ProcessLimits(seconds=1800, memory_bytes=2 * MEMORY_BYTES)
_POLL_SECONDS = 0.2
#: How the marker exits where the machine kept it from grading.
TROUBLE_STATUS = 3


@dataclass(frozen=True)
class Job:
    exercise: str
    hidden_cases: tuple[tuple[tuple[str, float], ...], ...]
    sources: Sources
    #: The files of an instructor's own course, by relative path.
    course: Mapping[str, bytes]
    backend: str
    seed: int
    isolated: bool
    #: The client's `fingerprint` of the exercise and the grader, which this machine must share.
    fingerprint: str


def run_job(
    job: Job,
    parent: str | None = None,
    card: str | None = None,
    is_wanted: Callable[[], bool] = lambda: True,
) -> dict[str, Any]:
    """`{"verdict": ...}`, or `{"trouble": why}` if this answer kept the grader from giving one.

    It runs in a process of its own, in a folder under `parent`, for as long as it `is_wanted`.
    `"killed"` marks trouble that came from outside. Raises AcademyError for what would stop every
    job.
    """
    try:
        with machine_trouble():
            return _run(job, parent, card, is_wanted)
    except MachineError as error:
        return {"trouble": str(error), "killed": True}


def _run(
    job: Job, parent: str | None, card: str | None, is_wanted: Callable[[], bool]
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="job-", dir=parent, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        try:
            for part, files in {"hand-in": job.sources, "course": job.course}.items():
                _write(folder / part, files)
        except (OSError, ValueError) as error:
            return {"trouble": f"The files could not be written: {error}"}
        request = {**vars(job), "sources": list(job.sources), "course": bool(job.course)}
        (folder / "request.json").write_text(json.dumps(request | {"card": card}))
        with Worker(_LIMITS, stdin=subprocess.DEVNULL) as worker, _while(is_wanted, worker):
            marker = ["-P", "-m", "academy.classroom.marker", str(folder)]
            ending = worker.run_program(Path(sys.executable), marker)
            complaint = worker.take_output()[1].strip()
        if ending.status == 2:
            raise AcademyError(complaint)
        if ending.status == TROUBLE_STATUS:
            raise MachineError(complaint)
        if ending.status or ending.breach:
            return {"trouble": f"The grader {ending}. {complaint.rpartition(chr(10))[2]}"}
        result: dict[str, Any] = json.loads((folder / "result.json").read_text())
        return result


@contextmanager
def _while(is_wanted: Callable[[], bool], worker: Worker) -> Iterator[None]:
    over = threading.Event()

    def watch() -> None:
        while not over.wait(_POLL_SECONDS):
            if not is_wanted():
                worker.kill()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
