"""What came of running one build over its cases."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from academy.grading.verdict import Mismatch
from academy.problems.base import Case
from academy.simulator.records import Finding

#: After one of these the simulator runs nothing more, so whatever follows is its consequence.
FINAL_KINDS = ("timeout", "unsupported")


@dataclass(frozen=True)
class Failure:
    """`reason` continues "At CASE: ..."."""

    case: Case
    reason: str
    mismatch: Mismatch | None = None
    output: str = ""


@dataclass
class Outcome:
    cases_passed: int = 0
    failure: Failure | None = None
    findings: list[Finding] = field(default_factory=list)
    #: The demangled names of the kernels that ran.
    kernels: set[str] = field(default_factory=set)
    metrics: dict[str, float] = field(default_factory=dict)

    @property
    def final_finding(self) -> Finding | None:
        return next((f for f in self.findings if f.kind in FINAL_KINDS), None)

    def add_finding(self, finding: Finding) -> None:
        if not self.final_finding:
            self.findings.append(finding)

    def fail(self, failure: Failure) -> None:
        """Record the failure, unless it only shows that the simulator could not run the case."""
        if failure.mismatch:
            # Without a line this only repeats that an output was not written, which is no cause.
            self.findings = [f for f in self.findings if f.line or f.kind != "uninitialized"]
        final = self.final_finding
        if final is None:
            self.failure = failure
        elif final.kind == "timeout":
            reason = "a kernel was stopped, having run far longer than this case can need."
            self.failure = Failure(failure.case, reason, output=failure.output)


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each cause: the first, which comes from the smallest case."""
    first: dict[tuple[object, ...], Finding] = {}
    for f in findings:
        first.setdefault((f.kind, f.severity, f.file, frozenset((f.line, *f.related_lines))), f)
    return list(first.values())
