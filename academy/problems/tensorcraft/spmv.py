"""y = A x, for a matrix in compressed sparse row form."""

from collections.abc import Iterator
from types import MappingProxyType

import numpy as np

from academy.problems.base import (
    Arguments,
    BaselineCall,
    Buffer,
    Case,
    DeviceArguments,
    Expected,
    Mistake,
    forwarding_wrapper,
)
from academy.problems.tensorcraft import _cusparse
from academy.problems.tensorcraft._sparse import (
    BANDED,
    EMPTY_ROWS,
    HUGE_ROW,
    SKEWED,
    Csr,
    SparseProblem,
    random_csr,
    sparse_case,
)
from academy.problems.values import as_float64, poisoned, signed
from academy.problems.work import Metric, Work, ratio


def _sectors_per_nonzero(work: Work) -> float:
    return ratio(work.counted["global_load_sectors"], work.sizes["nnz"])


class Spmv(SparseProblem):
    name = "spmv"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void launch_spmv_csr(const T* values, const int* col_indices, const int* row_ptrs,
                     const T* x, T* y, int rows, cudaStream_t stream = 0);
}"""
    wrapper = forwarding_wrapper(
        "tensorcraft::kernels::launch_spmv_csr<float>",
        *("const float*", "const int*", "const int*", "const float*", "float*", "int"),
    )
    metrics = MappingProxyType(
        {"sectors_per_nonzero": Metric("Sectors loaded per nonzero", _sectors_per_nonzero)}
    )

    cases = (
        sparse_case(5, 3, 0),
        sparse_case(1, 1, 1),
        sparse_case(3, 7, 8),
        sparse_case(37, 53, 200),
        sparse_case(37, 53, 200),
        # Rows on both sides of a warp's width, and one far past a block's.
        sparse_case(67, 131, 2150),
        sparse_case(9, 20011, 19001, HUGE_ROW),
        sparse_case(1301, 97, 1500, EMPTY_ROWS),
        sparse_case(1031, 2053, 9001, SKEWED),
        # More rows than a grid has in y, and more columns than 16 bits can number.
        sparse_case(70_001, 66_001, 20011),
    )
    debug_cases = (sparse_case(1, 1, 1), sparse_case(67, 301, 900, SKEWED))
    # So many columns that nearly every entry needs a sector of x to itself.
    budget_case = sparse_case(512, 16384, 32768)
    full_cases = (
        sparse_case(1 << 18, 1 << 20, 1 << 24),
        sparse_case(1_000_003, 900_001, 8_000_009, SKEWED),
    )
    bench_cases = (
        sparse_case(1 << 19, 1 << 20, 1 << 24),
        sparse_case(1 << 20, 1 << 20, 1 << 24, SKEWED),
        sparse_case(1 << 19, 1 << 19, 1 << 24, BANDED),
        sparse_case(1 << 22, 1 << 20, 1 << 24),
    )
    headlines = 2

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, cols, nnz = case.sizes.values()
        matrix = random_csr(rng, rows, cols, nnz, case.variant)
        return {
            **{name: Buffer(array) for name, array in vars(matrix).items()},
            "x": Buffer(signed(rng, cols)),
            "y": poisoned(rows),
            "rows": np.int32(rows),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        return {"y": Csr.among(arguments).times(*as_float64(arguments, "x"))}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        matrix, (x,) = Csr.among(arguments), as_float64(arguments, "x")
        terms, position = matrix.values * x[matrix.col_indices], matrix.positions
        for kept, what in [
            (position % 32 == 0, "only lane 0's products count: the warp's sums are not added up"),
            (position < 32, "each row stops after its first 32 entries"),
            (position % 32 < 16, "the sums of lanes 16 to 31 are left out"),
            (position < matrix.lengths[matrix.row_indices] - 1, "each row's last entry is missed"),
        ]:
            yield Mistake("y", matrix.sum_rows(terms * kept), what)

    def flops(self, case: Case) -> int:
        return 2 * case.sizes["nnz"]

    def traffic(self, case: Case) -> int:
        rows, cols, nnz = case.sizes.values()
        return 4 * (2 * nnz + 2 * rows + 1 + min(cols, nnz))

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        values, col_indices, row_ptrs, x, y, _ = arguments.values()
        return _cusparse.spmv((values, col_indices, row_ptrs), x, y, *case.sizes.values())
