"""One run of `academy class grade`, from the hand-ins to the reports."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from academy.classroom.assignment import Assignment
from academy.classroom.cluster import open_cluster
from academy.classroom.gradebook import open_gradebook
from academy.classroom.grading import ClassGrader, Settings
from academy.classroom.private_cache import visible_paths
from academy.classroom.reports import Summary, write_reports
from academy.classroom.students import open_roster
from academy.errors import AcademyError
from academy.processes.sandbox import require_sandbox


@dataclass(frozen=True)
class Request:
    submissions: Path
    out: Path
    backend: str | None = None
    jobs: int | None = None
    scheduler: str | None = None
    seed: int | None = None
    isolated: bool = True


class Progress(Protocol):
    def note(self, text: str) -> None: ...

    def begin(self, answers: int) -> None: ...

    def advance(self) -> None: ...


def grade_class(assignment: Assignment, request: Request, progress: Progress) -> Summary:
    if request.out.resolve().is_relative_to(request.submissions.resolve()):
        raise AcademyError(f"{request.out} would count as a student. Put it outside the hand-ins.")
    with open_roster(request.submissions) as roster:
        if request.isolated and not request.scheduler:
            _check_privacy(request)
        with (
            open_gradebook(request.out) as book,
            open_cluster(
                request.scheduler, request.backend, request.jobs, progress.note
            ) as cluster,
        ):
            seed = book.seed(request.seed)
            settings = Settings(cluster.backend, seed, request.isolated)
            grader = ClassGrader(assignment, book, settings)
            grader.check_hidden_cases(cluster.run)
            keys = grader.outstanding(roster)
            progress.begin(len(keys))
            grader.grade(roster, keys, cluster.run, progress.advance)
            marked = ((student.name, grader.marks(student)) for student in roster)
            return write_reports(request.out, assignment, marked, seed=seed, ignored=roster.ignored)


def _check_privacy(request: Request) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        require_sandbox(Path(scratch))
    for path in (request.submissions, request.out):
        for visible in visible_paths():
            if path.resolve().is_relative_to(visible.resolve()):
                raise AcademyError(f"Every hand-in can read {visible}. Put {path} elsewhere.")
