"""An assignment as a Gradescope autograder: making its zip, and the program that it runs."""

import json
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from academy.classroom.archives import files_at
from academy.classroom.assignment import Assignment, load_assignment
from academy.classroom.copies import PROGRAM, checkout, files_under
from academy.classroom.fingerprints import course_files
from academy.classroom.gradebook import open_gradebook
from academy.classroom.grading import ClassGrader, Settings
from academy.classroom.job import Job, run_job
from academy.classroom.scoring import Mark
from academy.classroom.students import Roster
from academy.course import load_course
from academy.processes.sandbox import why_no_sandbox
from academy.views.notebook.output import clipped

_SCRIPTS = Path(__file__).with_name("templates") / "gradescope"
_EXECUTABLE = 0o100755 << 16


def write_autograder(assignment: Assignment, seed: int, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, open_gradebook(Path(scratch, "out")) as book:
        # Only the instructor's own solutions run here, so no sandbox is needed.
        ClassGrader(assignment, book, Settings("sim", seed, False)).check_hidden_cases(_one_by_one)
    project = files_under(checkout(), *PROGRAM, "lessons", "solutions")
    unfinished = out.with_name(f".{out.name}.tmp")
    with zipfile.ZipFile(unfinished, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name in ("setup.sh", "run_autograder"):
            script = zipfile.ZipInfo(name)
            script.external_attr = _EXECUTABLE
            archive.writestr(script, (_SCRIPTS / name).read_bytes())
        archive.writestr("assignment.toml", assignment.to_toml(hidden=True))
        archive.writestr("seed", str(seed))
        for name, file in project:
            archive.write(file, f"academy/{name}")
        for name, content in course_files().items():
            archive.writestr(f"course/{name}", content)
    unfinished.replace(out)


def grade_submission(root: Path) -> None:
    """`root` is Gradescope's /autograder."""
    assignment = load_assignment(root / "source" / "assignment.toml", load_course())
    roster = Roster()
    roster.add("submission", True, partial(files_at, root / "submission"))
    with tempfile.TemporaryDirectory() as scratch, open_gradebook(Path(scratch, "out")) as book:
        # Gradescope gives each submission a container, in which bubblewrap may not start.
        isolated = why_no_sandbox(Path(scratch)) is None
        seed = int((root / "source" / "seed").read_text())
        grader = ClassGrader(assignment, book, Settings("sim", seed, isolated))
        grader.grade(roster, grader.outstanding(roster), _one_by_one, lambda: None)
        marks = grader.marks(roster.students["submission"])
    (root / "results").mkdir(exist_ok=True)
    (root / "results" / "results.json").write_text(json.dumps(to_results(marks, seed), indent=1))


def to_results(marks: Sequence[Mark], seed: int) -> dict[str, Any]:
    return {
        "score": round(sum(mark.score or 0 for mark in marks), 2),
        "output": f"To repeat these inputs, run: academy grade --seed {seed}",
        "output_format": "text",
        "test_output_format": "text",
        "test_name_format": "text",
        "tests": [_test(mark) for mark in marks],
    }


def _test(mark: Mark) -> dict[str, Any]:
    lines = ["This has no score yet: ask your instructor to review it."] * (mark.score is None)
    if verdict := mark.verdict:
        lines += [f"{check.name} {check.status}: {check.message}" for check in verdict.checks]
        lines += [f"{f.file}:{f.line}: {f.kind}: {f.message} {f.advice}" for f in verdict.findings]
        lines += [f"Your code printed:\n{verdict.output}"] * bool(verdict.output)
    else:
        lines.append(mark.message)
    return {
        "name": f"{mark.item.exercise.name}: {mark.status}",
        "score": mark.score or 0,
        "max_score": round(mark.item.worth, 2),
        "status": "passed" if mark.status == "passed" else "failed",
        "output": clipped("\n".join(lines)),
    }


def _one_by_one(jobs: Iterator[tuple[str, Job]]) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((key, run_job(job)) for key, job in jobs)


if __name__ == "__main__":
    grade_submission(Path(sys.argv[1]))
