"""out[r][c] = in[r][c] * row_scale[r] + col_shift[c]."""

import numpy as np

from academy.problems.base import (
    EPSILON,
    Arguments,
    Buffer,
    Case,
    Expected,
    KernelProblem,
    forwarding_wrapper,
)
from academy.problems.promises import at_most
from academy.problems.values import as_float64, matrix_cases, poisoned, signed


class ScaleShift(KernelProblem):
    name = "scale-shift"
    signature = """namespace sgemm {
void launch(const float* in, const float* row_scale, const float* col_shift, float* out,
            int rows, int cols, cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper("sgemm::launch", *["const float*"] * 3, "float*", "int", "int")

    debug_cases = matrix_cases((1, 1), (2, 3), (5, 2), (32, 64), (35, 68))
    cases = (
        *debug_cases,
        *matrix_cases((35, 68), (70, 33), (1, 1031), (1031, 1), (3, 2052), (2052, 3), (261, 391)),
        # Whole blocks in one size only: each guard is needed on its own.
        *matrix_cases((35, 256), (256, 35)),
    )
    budget_case = Case({"rows": 128, "cols": 256})
    full_cases = matrix_cases((4096, 8192), (3001, 2053))
    independent_axes = ({"in": 0, "row_scale": 0, "out": 0},)
    bench_cases = full_cases[:1]
    promises = (at_most("rows", 500_000),)

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, cols = case.sizes.values()
        return {
            "in": Buffer(signed(rng, rows, cols)),
            "row_scale": Buffer(signed(rng, rows)),
            "col_shift": Buffer(signed(rng, cols)),
            "out": poisoned(rows, cols),
            "rows": np.int32(rows),
            "cols": np.int32(cols),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        values, scale, shift = as_float64(arguments, "in", "row_scale", "col_shift")
        scaled = values * scale[:, None]
        return {"out": Expected(scaled + shift, 2 * EPSILON * (np.abs(scaled) + np.abs(shift)))}

    def flops(self, case: Case) -> int:
        rows, cols = case.sizes.values()
        return 2 * rows * cols

    def traffic(self, case: Case) -> int:
        rows, cols = case.sizes.values()
        return 4 * (2 * rows * cols + rows + cols)
