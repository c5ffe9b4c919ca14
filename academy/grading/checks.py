"""From what the runs showed to the `correctness` and `safety` checks."""

from collections.abc import Collection, Sequence

import numpy as np

from academy.grading.outcome import Failure
from academy.grading.verdict import Check, Mismatch
from academy.simulator.records import Finding, faults


def wrong_answer(failure: Failure, where: str, findings: Sequence[Finding]) -> Check:
    """`where` continues "At CASE". A fault that can explain the failure leads."""
    lines = [f"{failure.case.opening}{where}: {failure.reason}"]
    if cause := _likely_cause(failure.mismatch, faults(findings)):
        lines.insert(0, f"Start with the {_name(cause)}, a likely cause.")
    return Check("correctness", "failed", "\n".join(lines))


def _likely_cause(mismatch: Mismatch | None, errors: Sequence[Finding]) -> Finding | None:
    if mismatch and not np.isfinite(mismatch.got[mismatch.wrong]).any():
        errors = sorted(errors, key=lambda finding: finding.kind != "uninitialized")
    if mismatch and mismatch.unwritten:
        # Threads that stray past an array do not explain why others are missing.
        errors = [f for f in errors if f.kind not in ("out-of-bounds", "race")]
    return errors[0] if errors else None


def not_simulated(name: str, finding: Finding) -> Check:
    return Check(name, "skipped", f"The simulator cannot run this answer: {finding.message}")


def check_safety(
    findings: Sequence[Finding], *, complete: bool, unchecked: Collection[str], launched: bool
) -> Check:
    """`unchecked` kernels ran in no simulator case; `launched`: they did run at full size."""
    if errors := faults(findings):
        return Check("safety", "failed", f"Found: {'; '.join(map(_name, errors))}.")
    for finding in findings:
        if finding.kind == "unsupported":
            return not_simulated("safety", finding)
    if not complete:
        return Check("safety", "skipped", "No fault so far. The remaining cases have not run.")
    message = "No fault in the optimised build or the -G build."
    if findings:
        message = f"No error. Warnings: {'; '.join(map(_name, findings))}."
    if unchecked:
        names = ", ".join(f"`{kernel}`" for kernel in unchecked)
        seen = "launched at full size, but " if launched else ""
        message += f"\nWent unchecked ({seen}run by no simulator case): {names}."
    return Check("safety", "passed", message)


def _name(finding: Finding) -> str:
    return f"{finding.kind} finding" + (f" at line {finding.line}" if finding.line else "")
