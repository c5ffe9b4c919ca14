"""What a class's output folder holds. Students' text stays text in each format."""

import csv
import hashlib
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from academy.classroom.assignment import Assignment
from academy.classroom.scoring import Mark
from academy.views.finding import printable
from academy.views.notebook.output import clipped

_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_PAGES = Environment(
    loader=PackageLoader("academy.classroom"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_PAGES.filters["clipped"] = clipped
_PAGES.filters["with_code"] = lambda text: Markup(
    re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(printable(text))))
)


@dataclass
class Summary:
    #: By exercise, how many students have each status.
    statuses: dict[str, Counter[str]] = field(default_factory=dict)
    #: How many students met each (exercise, kind of finding or failed check).
    findings: Counter[tuple[str, str]] = field(default_factory=Counter)
    #: The exercises that have no score, by student and reason.
    for_review: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    #: Each student's points.
    totals: dict[str, float] = field(default_factory=dict)
    ignored: Sequence[str] = ()

    def add(self, student: str, marks: Sequence[Mark]) -> None:
        self.totals[student] = round(sum(mark.score or 0 for mark in marks), 2)
        for mark in marks:
            name = mark.item.exercise.name
            self.statuses.setdefault(name, Counter())[mark.status] += 1
            self.findings.update((name, what) for what in sorted(_findings_of(mark)))
            if mark.score is None:
                self.for_review.setdefault((student, mark.message), []).append(name)


def write_reports(
    out: Path,
    assignment: Assignment,
    marked: Iterable[tuple[str, Sequence[Mark]]],
    *,
    seed: int,
    ignored: Sequence[str],
) -> Summary:
    """Each student's rows and page are written as they come."""
    summary, pages = Summary(ignored=ignored), set()
    (out / "feedback").mkdir(exist_ok=True)
    with ExitStack() as stack:
        # With the mark that tells Excel that it is UTF-8.
        grades, totals = (
            csv.writer(stack.enter_context(_replacing(out / name, "utf-8-sig")))
            for name in ("grades.csv", "totals.csv")
        )
        junit = stack.enter_context(_replacing(out / "junit.xml"))
        grades.writerow(["student", "exercise", "status", "score", "message"])
        totals.writerow(["student", "score", "possible", "for_review", "feedback"])
        junit.write('<?xml version="1.0" encoding="utf-8"?>\n<testsuites>\n')
        for student, marks in marked:
            summary.add(student, marks)
            for mark in marks:
                row = (student, mark.item.exercise.name, mark.status, mark.score, mark.message)
                grades.writerow(_cells(*row))
            pages.add(page := f"feedback/{page_name(student)}")
            total = summary.totals[student]
            possible = round(sum(mark.item.worth for mark in marks), 2)
            unscored = sum(mark.score is None for mark in marks)
            totals.writerow(_cells(student, total, possible, unscored, page))
            junit.write(_test_suite(student, marks) + "\n")
            facts = {"student": student, "marks": marks, "total": total, "possible": possible}
            _write_page(out / page, "feedback", title=assignment.title, seed=seed, **facts)
        junit.write("</testsuites>\n")
    _write_page(out / "summary.html", "summary", title=assignment.title, seed=seed, summary=summary)
    for stale in (out / "feedback").glob("*-" + "[0-9a-f]" * 8 + ".html"):
        if f"feedback/{stale.name}" not in pages:
            stale.unlink()
    return summary


def page_name(student: str) -> str:
    """Safe on every file system, and different for names that differ only in what is not."""
    words = re.sub(r"\W+", "-", student).strip("-")[:40]
    return f"{words or 'student'}-{hashlib.sha256(student.encode()).hexdigest()[:8]}.html"


def _findings_of(mark: Mark) -> set[str]:
    if mark.verdict is None or mark.status != "failed":
        return set()
    kinds = {finding.kind for finding in mark.verdict.findings if finding.severity == "error"}
    failed = [c.name for c in mark.verdict.checks if c.status == "failed" and c.name != "safety"]
    return kinds | {f"fails {name}" for name in failed}


def _cells(*values: str | float | None) -> list[str]:
    return list(map(_cell, values))


def _cell(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else f"{value:g}"
    text = " ".join(printable(value).splitlines())
    # A spreadsheet would run these as formulas. Where semicolons part cells, one starts a cell.
    return re.sub(r"(^|;|\t)(?=[\s\"]*[=+\-@＝＋－＠])", r"\1'", text)  # noqa: RUF001


def _test_suite(student: str, marks: Sequence[Mark]) -> str:
    tags = [{"passed": None, "skipped": "skipped"}.get(m.status, "failure") for m in marks]
    counts = {
        "tests": len(tags),
        "failures": tags.count("failure"),
        "skipped": tags.count("skipped"),
    }
    suite = ElementTree.Element("testsuite", {k: str(n) for k, n in counts.items()}, name=student)
    for mark, tag in zip(marks, tags, strict=True):
        name = mark.item.exercise.name
        case = ElementTree.SubElement(suite, "testcase", classname=student, name=name)
        if tag:
            ElementTree.SubElement(case, tag, message=mark.message, type=mark.status)
        if mark.verdict and mark.verdict.output:
            ElementTree.SubElement(case, "system-out").text = clipped(mark.verdict.output)
    return _NOT_IN_XML.sub("", printable(ElementTree.tostring(suite, encoding="unicode")))


def _write_page(path: Path, template: str, **values: Any) -> None:
    with _replacing(path) as file:
        file.write(_PAGES.get_template(f"{template}.html").render(values, page_name=page_name))


@contextmanager
def _replacing(path: Path, encoding: str = "utf-8") -> Iterator[io.TextIOWrapper]:
    """The old file stays whole until the new one is."""
    temporary = path.with_name(f".{path.name}.tmp")
    with temporary.open("w", encoding=encoding, errors="replace", newline="") as file:
        yield file
    temporary.replace(path)
