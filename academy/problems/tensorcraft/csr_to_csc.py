"""Converting a CSR matrix to CSC, and y = A x for the CSC matrix."""

from collections.abc import Iterator

import numpy as np

from academy.problems.base import (
    Arguments,
    Array,
    BaselineCall,
    Buffer,
    Case,
    DeviceArguments,
    Expected,
    Mistake,
    buffers,
)
from academy.problems.tensorcraft import _cusparse
from academy.problems.tensorcraft._sparse import (
    EMPTY_ROWS,
    HUGE_ROW,
    SKEWED,
    Csr,
    SparseProblem,
    random_csr,
    sparse_case,
)
from academy.problems.values import as_float64, poisoned, signed

_CSC = ("values", "row_indices", "col_ptrs")


def _by_column(matrix: Csr, cols: int) -> dict[str, Array]:
    order = np.argsort(matrix.col_indices, kind="stable")
    ends = np.cumsum(np.bincount(matrix.col_indices, minlength=cols))
    col_ptrs = np.concatenate([[0], ends]).astype(np.int32)
    return dict(zip(_CSC, (matrix.values[order], matrix.row_indices[order], col_ptrs), strict=True))


class CsrToCsc(SparseProblem):
    """The product gets a right copy of the CSC matrix, so that each function is judged alone."""

    name = "csr-to-csc"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void csr_to_csc(const T* csr_values, const int* csr_col_indices, const int* csr_row_ptrs,
                T* csc_values, int* csc_row_indices, int* csc_col_ptrs,
                int rows, int cols, int nnz, cudaStream_t stream = 0);
template <typename T>
void launch_spmv_csc(const T* values, const int* row_indices, const int* col_ptrs,
                     const T* x, T* y, int rows, int cols, cudaStream_t stream = 0);
}"""
    wrapper = """
ACADEMY_EXPORT academy_entry(const float* academy_0, const int* academy_1, const int* academy_2,
                             float* academy_3, int* academy_4, int* academy_5,
                             const float* academy_6, const int* academy_7, const int* academy_8,
                             const float* academy_x, float* academy_y, int academy_rows,
                             int academy_cols, int academy_nnz, cudaStream_t academy_stream) {
    return academy_guarded([&] {
        tensorcraft::kernels::csr_to_csc<float>(
            academy_0, academy_1, academy_2, academy_3, academy_4, academy_5, academy_rows,
            academy_cols, academy_nnz, academy_stream);
        tensorcraft::kernels::launch_spmv_csc<float>(
            academy_6, academy_7, academy_8, academy_x, academy_y, academy_rows, academy_cols,
            academy_stream);
    });
}
"""

    cases = (
        sparse_case(3, 5, 0),
        sparse_case(1, 1, 1),
        sparse_case(3, 4, 7),
        sparse_case(37, 29, 300),
        sparse_case(37, 29, 300),
        sparse_case(131, 67, 500, EMPTY_ROWS),
        # So long a row that later ones overtake it, and enough entries for a scan of many blocks.
        sparse_case(7, 130_003, 132_001, HUGE_ROW),
        # Columns longer than a block, which many blocks fill at once.
        sparse_case(1301, 2, 2300),
        sparse_case(517, 1031, 5003, SKEWED),
        # More columns than one block can scan, most of them empty.
        sparse_case(19, 9001, 700),
        # More rows than a grid has in y, or than 16 bits can number.
        sparse_case(70_001, 53, 900),
    )
    debug_cases = (sparse_case(1, 1, 1), sparse_case(67, 301, 700, SKEWED))
    budget_case = sparse_case(256, 512, 4096)
    full_cases = (
        sparse_case(1 << 18, 1 << 18, 1 << 22),
        sparse_case(100_003, 70_001, 1_000_003, SKEWED),
    )
    bench_cases = (full_cases[0], sparse_case(1 << 18, 1 << 18, 1 << 22, SKEWED))

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, cols, nnz = case.sizes.values()
        matrix = random_csr(rng, rows, cols, nnz, case.variant)
        csc = _by_column(matrix, cols)
        return {
            **{f"csr_{name}": Buffer(array) for name, array in vars(matrix).items()},
            **{f"csc_{name}": poisoned(len(a), dtype=a.dtype) for name, a in csc.items()},
            **{name: Buffer(array) for name, array in csc.items()},
            "x": Buffer(signed(rng, cols)),
            "y": poisoned(rows),
            **{name: np.int32(size) for name, size in case.sizes.items()},
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        # Pointers first: the indices follow from them, and the values from the indices.
        csc = {name: buffers(arguments)[name].data for name in reversed(_CSC)}
        return {
            **{f"csc_{name}": Expected(a, np.zeros(len(a))) for name, a in csc.items()},
            "y": Csr.among(arguments, "csr_").times(*as_float64(arguments, "x")),
        }

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        col_ptrs = buffers(arguments)["col_ptrs"].data
        ends = np.append(col_ptrs[1:], col_ptrs[-1])
        what = "the scan is inclusive, or the scatter moves the pointers instead of a copy of them"
        yield Mistake("csc_col_ptrs", ends, what)
        yield Mistake("csc_col_ptrs", ends - col_ptrs, "the counts are never scanned")

    def flops(self, case: Case) -> int:
        return 2 * case.sizes["nnz"]

    def traffic(self, case: Case) -> int:
        rows, cols, nnz = case.sizes.values()
        return 4 * (6 * nnz + 2 * rows + 3 * cols + 3)

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        addresses = iter(arguments.values())
        csr, csc, given, *_ = zip(addresses, addresses, addresses, strict=False)
        rows, cols, nnz = case.sizes.values()
        convert = _cusparse.csr_to_csc(csr, csc, rows, cols, nnz)
        multiply = _cusparse.spmv(given, arguments["x"], arguments["y"], rows, cols, nnz, csc=True)

        def call() -> None:
            convert()
            multiply()

        return call
