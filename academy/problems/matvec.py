"""y = A x."""

from collections.abc import Iterator

import numpy as np

from academy.problems.base import (
    Arguments,
    Buffer,
    Case,
    Expected,
    KernelProblem,
    Mistake,
    forwarding_wrapper,
)
from academy.problems.values import (
    as_float64,
    matrix_cases,
    poisoned,
    product_scale,
    signed,
    sum_tolerance,
)


class Matvec(KernelProblem):
    name = "matvec"
    signature = """namespace sgemm {
void launch(const float* a, const float* x, float* y, int rows, int cols, cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper(
        "sgemm::launch", "const float*", "const float*", "float*", "int", "int"
    )

    debug_cases = matrix_cases((1, 1), (2, 3), (5, 2), (32, 64), (35, 68))
    cases = (
        *debug_cases,
        *matrix_cases((35, 68), (70, 33), (1, 1031), (1031, 1), (3, 2052), (2052, 3), (261, 391)),
        # Whole blocks in one size only: each guard is needed on its own.
        *matrix_cases((35, 256), (256, 35)),
        # x does not fit in a block's 48 KB of shared memory.
        *matrix_cases((9, 13_001)),
    )
    budget_case = Case({"rows": 128, "cols": 256})
    full_cases = matrix_cases((16_384, 4096), (3001, 2053))
    bench_cases = full_cases[:1]

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, cols = case.sizes.values()
        return {
            "a": Buffer(signed(rng, rows, cols)),
            "x": Buffer(signed(rng, cols)),
            "y": poisoned(rows),
            "rows": np.int32(rows),
            "cols": np.int32(cols),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        a, x = as_float64(arguments, "a", "x")
        scale = product_scale(a, x[:, None])[:, 0]
        return {"y": Expected(a @ x, sum_tolerance(len(x)) * scale)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        a, x = as_float64(arguments, "a", "x")
        yield Mistake("y", a[:, :-1] @ x[:-1], "each sum lacks its last term")
        yield Mistake("y", a.reshape(a.shape[::-1]).T @ x, "`a` is read as column-major")

    def flops(self, case: Case) -> int:
        rows, cols = case.sizes.values()
        return 2 * rows * cols

    def traffic(self, case: Case) -> int:
        rows, cols = case.sizes.values()
        return 4 * (rows * cols + rows + cols)
