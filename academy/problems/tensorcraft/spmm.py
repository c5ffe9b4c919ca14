"""C = A B, for a matrix A in compressed sparse row form and row-major B and C."""

from collections.abc import Iterator
from dataclasses import replace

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
    forwarding_wrapper,
)
from academy.problems.tensorcraft import _cusparse
from academy.problems.tensorcraft._sparse import (
    EMPTY_ROWS,
    HUGE_ROW,
    SKEWED,
    UNIFORM,
    Csr,
    SparseProblem,
    random_csr,
)
from academy.problems.values import as_float64, poisoned, signed


def _case(m: int, k: int, n: int, nnz: int, variant: str = UNIFORM) -> Case:
    return Case({"M": m, "K": k, "N": n, "nnz": nnz}, variant=variant)


def _product(a: Csr, b: Array) -> Array:
    c, values = np.zeros((len(a.lengths), b.shape[1])), a.values.astype(np.float64)
    for row in np.flatnonzero(a.lengths):
        begin, end = a.row_ptrs[row : row + 2]
        c[row] = values[begin:end] @ b[a.col_indices[begin:end]]
    return c


class Spmm(SparseProblem):
    name = "spmm"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void launch_spmm_csr(const T* A_values, const int* A_col_indices, const int* A_row_ptrs,
                     const T* B, T* C, int M, int K, int N, cudaStream_t stream = 0);
}"""
    wrapper = forwarding_wrapper(
        "tensorcraft::kernels::launch_spmm_csr<float>",
        *("const float*", "const int*", "const int*", "const float*", "float*", *["int"] * 3),
    )

    cases = (
        _case(3, 2, 5, 0),
        _case(1, 1, 1, 1),
        _case(3, 5, 2, 7),
        _case(19, 23, 7, 90),
        _case(19, 23, 7, 90),
        # Rows of B that 16-byte accesses can cover, in part of a warp and in several.
        _case(21, 67, 12, 700),
        _case(13, 71, 260, 450),
        _case(35, 41, 131, 300, SKEWED),
        _case(67, 29, 64, 150, EMPTY_ROWS),
        # One size at a time past a block's 1024 threads.
        _case(1031, 9, 3, 2100),
        _case(3, 5, 1031, 8),
        _case(5, 1501, 8, 1300, HUGE_ROW),
        # More rows than a grid has in y, and more columns than 16 bits can number.
        _case(70_001, 66_001, 1, 2003),
    )
    debug_cases = (_case(1, 1, 1, 1), _case(19, 43, 7, 90, SKEWED), _case(5, 67, 36, 170))
    budget_case = _case(128, 256, 128, 2048)
    full_cases = (_case(65536, 65536, 128, 1 << 21), _case(20011, 30011, 67, 400_009, SKEWED))
    bench_cases = (
        _case(65536, 65536, 128, 1 << 21),
        _case(65536, 65536, 128, 1 << 21, SKEWED),
    )

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        m, k, n, nnz = case.sizes.values()
        matrix = random_csr(rng, m, k, nnz, case.variant)
        return {
            **{f"A_{name}": Buffer(array) for name, array in vars(matrix).items()},
            "B": Buffer(signed(rng, k, n)),
            "C": poisoned(m, n),
            **{name: np.int32(case.sizes[name]) for name in "MKN"},
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        a, (b,) = Csr.among(arguments, "A_"), as_float64(arguments, "B")
        typical = np.sqrt(np.mean(b**2, axis=0))
        return {"C": Expected(_product(a, b), np.outer(a.tolerance(a.values), typical))}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        a, (b,) = Csr.among(arguments, "A_"), as_float64(arguments, "B")
        yield Mistake("C", _product(a, b.reshape(b.shape[::-1]).T), "`B` is read column-major")
        for wrong, what in [
            (replace(a, values=a.values * (a.positions < 32)), "each row stops after 32 entries"),
            (replace(a, values=np.ones_like(a.values)), "`A_values` is ignored"),
            (replace(a, col_indices=a.positions), "`A_col_indices` is ignored"),
        ]:
            yield Mistake("C", _product(wrong, b), what)

    def flops(self, case: Case) -> int:
        return 2 * case.sizes["nnz"] * case.sizes["N"]

    def traffic(self, case: Case) -> int:
        m, k, n, nnz = case.sizes.values()
        return 4 * (2 * nnz + m + 1 + (min(k, nnz) + m) * n)

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        values, col_indices, row_ptrs, b, c, *_ = arguments.values()
        return _cusparse.spmm((values, col_indices, row_ptrs), b, c, *case.sizes.values())
