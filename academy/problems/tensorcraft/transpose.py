"""output[c][r] = input[r][c]."""

from collections.abc import Iterator

import numpy as np

from academy.problems.base import (
    Arguments,
    Buffer,
    Case,
    Expected,
    KernelProblem,
    Mistake,
    buffers,
    forwarding_wrapper,
)
from academy.problems.promises import Promise, at_most
from academy.problems.tensorcraft._offsets import EXACT
from academy.problems.values import matrix_cases, poisoned, signed


class Transpose(KernelProblem):
    name = "transpose"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void transpose(const T* input, T* output, size_t rows, size_t cols, cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper(
        "tensorcraft::kernels::transpose<float>", "const float*", "float*", "size_t", "size_t"
    )

    debug_cases = matrix_cases((1, 1), (2, 3), (64, 64), (35, 70))
    cases = (
        *debug_cases,
        *matrix_cases((35, 70), (70, 33), (1, 1031), (1031, 1), (68, 132)),
        # Whole tiles in one size only, so that each guard is needed on its own, and then in both.
        *matrix_cases((128, 67), (67, 128), (128, 256), (256, 128)),
        *matrix_cases((261, 391), (1100, 1031)),
    )
    budget_case = Case({"rows": 128, "cols": 256})
    full_cases = matrix_cases((4096, 8192), (3001, 2053))
    bench_cases = matrix_cases((8192, 8192), (8191, 8197))
    promises = (
        at_most("rows", 10**6),
        at_most("cols", 10**6),
        Promise("there are at most 2^30 elements", lambda rows, cols: rows * cols <= 1 << 30),
    )

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, cols = case.sizes.values()
        return {
            "input": Buffer(signed(rng, rows, cols)),
            "output": poisoned(cols, rows),
            "rows": np.uint64(rows),
            "cols": np.uint64(cols),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        return {"output": Expected(buffers(arguments)["input"].data.T.copy(), EXACT)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        matrix = buffers(arguments)["input"].data
        rows, cols = matrix.shape
        yield Mistake("output", matrix.reshape(cols, rows), "the input is copied as it lies")
        for tile in (16, 32, 64):
            if rows % tile == cols % tile == 0:
                tiles = matrix.reshape(rows // tile, tile, cols // tile, tile)
                moved = tiles.transpose(2, 1, 0, 3).reshape(cols, rows)
                yield Mistake("output", moved, "tiles change places but are not transposed inside")

    def flops(self, case: Case) -> int:
        return 0

    def traffic(self, case: Case) -> int:
        rows, cols = case.sizes.values()
        return 8 * rows * cols
