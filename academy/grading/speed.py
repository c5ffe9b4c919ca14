"""Judging timings. This is the `speed` check."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from academy.grading.verdict import Check, CheckStatus
from academy.problems.base import COPY_BASELINE, Case, KernelProblem

#: Rounds whose middle half spreads wider than this cannot settle a close call.
_NOISE = 0.05
#: FLOPs per byte below which memory limits any card, so that GB/s is the rate that tells.
_RIDGE = 10


@dataclass(frozen=True)
class Timings:
    """Seconds in each round, of contenders that took turns. Those not timed are empty."""

    answer: Sequence[float]
    solution: Sequence[float] = ()
    baseline: Sequence[float] = ()


def is_memory_bound(flops: int, moved_bytes: int, baseline: str) -> bool:
    return baseline == COPY_BASELINE or flops < _RIDGE * moved_bytes


def describe_rate(flops: int, moved_bytes: int, seconds: float, baseline: str) -> str:
    if is_memory_bound(flops, moved_bytes, baseline):
        return f"{moved_bytes / seconds / 1e9:,.0f} GB/s"
    teraflops = flops / seconds / 1e12
    return f"{teraflops:.0f} TFLOP/s" if teraflops >= 100 else f"{teraflops:#.3g} TFLOP/s"


def check_speed(problem: KernelProblem, case: Case, timings: Timings, goal: float | None) -> Check:
    seconds = float(np.median(timings.answer))
    baseline = problem.baseline_at(case)
    figures = describe_rate(problem.flops(case), problem.traffic(case), seconds, baseline)
    if timings.baseline:
        figures += f", {np.median(timings.baseline) / seconds:.1%} of {baseline},"
    figures += f" at {case}."
    if goal is None:
        return Check("speed", "passed", f"{figures} This exercise sets no goal.")
    if not timings.solution:
        return Check(
            "speed", "skipped", f"{figures} This edition has no solution to time it against."
        )
    ratios = np.divide(timings.solution, timings.answer)
    low, ratio, high = np.percentile(ratios, [25, 50, 75])
    if low < goal <= high and high - low > _NOISE * ratio:
        return Check(
            "speed",
            "skipped",
            f"Too noisy to judge: from {low:.2f}× to {high:.2f}× the solution's speed, against a "
            f"goal of {goal:g}×. Is something else using the GPU?",
        )
    status: CheckStatus = "passed" if ratio >= goal else "failed"
    return Check(
        "speed", status, f"{ratio:.2f}× the solution's speed (goal: {goal:g}×).\n{figures}"
    )
