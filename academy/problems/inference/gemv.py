"""y = weight x, with bf16 operands and fp32 sums."""

import math
from collections.abc import Iterator
from types import MappingProxyType

import numpy as np

from academy.problems.base import Arguments, Case, Expected, Mistake, forwarding_wrapper
from academy.problems.inference._parts import (
    BF16,
    WEIGHT_BYTES_PER_LOAD,
    WEIGHT_PASSES,
    Part,
    products,
    signed_bf16,
    sizes_of,
)
from academy.problems.promises import multiple_of
from academy.problems.values import as_float64, matrix_cases, poisoned
from academy.problems.work import Metric, Work


def _threads_per_row(work: Work) -> float:
    threads = (math.prod(launch.grid) * math.prod(launch.block) for launch in work.launches)
    return max(threads, default=0) / work.sizes["rows"]


class Gemv(Part):
    name = "gemv"
    signature = """namespace mini_inference {
void gemv(const bf16* weight, const bf16* x, float* y, int rows, int cols, cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper(
        "mini_inference::gemv", *[f"const {BF16}*"] * 2, "float*", "int", "int"
    )
    metrics = MappingProxyType(
        {
            "weight_passes": WEIGHT_PASSES,
            "weight_bytes_per_load": WEIGHT_BYTES_PER_LOAD,
            "threads_per_row": Metric("Threads for each row", _threads_per_row),
        }
    )

    debug_cases = matrix_cases((1, 8), (3, 24), (9, 264), (5, 1544))
    cases = (
        *debug_cases,
        *matrix_cases((9, 264), (64, 256), (35, 576), (33, 1536), (1031, 8), (4101, 16), (8, 4096)),
        # x does not fit in a block's 48 KB of shared memory.
        *matrix_cases((3, 28_680)),
    )
    budget_case = Case({"rows": 512, "cols": 512})
    full_cases = matrix_cases((8192, 4096), (49_152, 576))
    fixed_sizes = ("cols",)
    bench_cases = full_cases
    promises = (multiple_of("cols", 8),)

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, cols = case.sizes.values()
        return {
            "weight": signed_bf16(rng, rows, cols),
            "x": signed_bf16(rng, cols),
            "y": poisoned(rows),
            **sizes_of(case),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        weight, x = as_float64(arguments, "weight", "x")
        y = products(x[None], weight)
        return {"y": Expected(y.value[0], y.tolerance[0])}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        weight, x = as_float64(arguments, "weight", "x")
        first_lane = np.arange(len(x)) % 256 < 8
        yield Mistake("y", weight @ (x * first_lane), "the lanes' sums are never added together")
        whole = len(x) // 256 * 256
        yield Mistake(
            "y", weight[:, :whole] @ x[:whole], "a last round of under 32 packs is left out"
        )
        yield Mistake("y", weight.reshape(len(x), -1).T @ x, "`weight` is read as [cols, rows]")

    def flops(self, case: Case) -> int:
        return 2 * math.prod(case.sizes.values())

    def traffic(self, case: Case) -> int:
        rows, cols = case.sizes.values()
        return 2 * (rows + 1) * cols + 4 * rows
