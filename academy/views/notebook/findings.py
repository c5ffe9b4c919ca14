"""Findings with their source lines, ready for the `findings` macro."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from academy.simulator.records import Finding, Site
from academy.views.finding import site_label, source_lines, worth_showing


@dataclass(frozen=True)
class Line:
    number: int
    code: str
    notes: list[str]

    @property
    def indent(self) -> str:
        return " " * (len(self.code) - len(self.code.lstrip()))


@dataclass(frozen=True)
class Excerpt:
    name: str
    lines: list[Line]


def with_excerpts(findings: Sequence[Finding]) -> tuple[list[tuple[Finding, list[Excerpt]]], int]:
    """The findings to show, and how many warnings that leaves out."""
    shown = worth_showing(findings)
    return [(finding, _excerpts(finding)) for finding in shown], len(findings) - len(shown)


def _excerpts(finding: Finding) -> list[Excerpt]:
    numbers = (finding.line, *finding.related_lines)
    notes: dict[str, dict[int, list[str]]] = {}
    for site in finding.sites or [Site(finding.file, number, "") for number in numbers]:
        if site.line > 0:
            label = site_label(site).replace("`", "")
            notes.setdefault(site.file, {}).setdefault(site.line, []).append(label)
    excerpts = []
    for file, by_line in notes.items():
        source = dict(enumerate(source_lines(Path(file)), start=1))
        lines = [
            Line(number, source.get(number, "").expandtabs(4).rstrip(), list(filter(None, labels)))
            for number, labels in sorted(by_line.items())
        ]
        excerpts.append(Excerpt(Path(file).name, lines))
    return excerpts
