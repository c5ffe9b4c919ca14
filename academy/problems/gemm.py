"""C = alpha A B + beta C, row-major, with fp32 or fp16 operands and an fp32 result."""

from collections.abc import Callable, Iterator, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from academy.problems.base import (
    EPSILON,
    Arguments,
    Buffer,
    Case,
    DeviceArguments,
    Expected,
    KernelProblem,
    Mistake,
    forwarding_wrapper,
)
from academy.problems.values import as_float64, product_scale, signed, sum_tolerance

_AFTER_OPERANDS = ("float*", "int", "int", "int", "float", "float")


def _case(m: int, n: int, k: int, alpha: float = 1.5, beta: float = -0.75) -> Case:
    return Case({"m": m, "n": n, "k": k}, {"alpha": alpha, "beta": beta})


class Sgemm(KernelProblem):
    name = "sgemm"
    signature = """namespace sgemm {
void launch(const float* a, const float* b, float* c, int m, int n, int k,
            float alpha, float beta, cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper("sgemm::launch", *["const float*"] * 2, *_AFTER_OPERANDS)
    operand: type[np.floating[Any]] = np.float32

    cases: Sequence[Case] = (
        _case(1, 1, 1),
        _case(2, 3, 5),
        _case(5, 2, 3, alpha=-0.625, beta=0),
        _case(7, 4, 12, alpha=1, beta=1),
        # One size at a time past a block's 1024 threads, and the same shape twice running.
        _case(1, 1031, 3),
        _case(1031, 1, 2),
        _case(3, 2, 1031),
        _case(17, 9, 35),
        _case(17, 9, 35, alpha=-2, beta=0.5),
        # Rows that 16-byte accesses can cover in A only, in B and C only, and in all three.
        _case(35, 37, 40),
        _case(37, 40, 35),
        _case(33, 68, 20),
        _case(40, 72, 24, beta=0),
        # Whole 16-wide fragments, but not whole blocks.
        _case(48, 80, 48),
        # Only whole tiles reach a fast path, so they vary too: tall and wide, from a single
        # K tile to more than a ring of buffers holds, and with each special beta.
        _case(128, 256, 8, beta=1),
        _case(256, 128, 16),
        _case(128, 128, 32, alpha=1, beta=0),
        _case(128, 256, 64),
        _case(128, 128, 160),
        # Whole tiles in all sizes but one: each guard is needed on its own, as is each test of
        # alignment, for rows that are odd and for rows that suit four floats but not eight halves.
        _case(131, 128, 64),
        _case(128, 131, 64),
        _case(128, 132, 32),
        _case(128, 128, 35),
        _case(128, 128, 44),
        # Several blocks and K tiles, for tiles of up to 256.
        _case(67, 35, 263),
        _case(259, 131, 37),
        _case(130, 261, 19, alpha=1, beta=0),
        _case(260, 264, 40),
    )
    debug_cases = (_case(1, 1, 1), _case(17, 9, 35), _case(33, 68, 24), _case(128, 128, 32))
    budget_case = _case(256, 256, 128)
    full_cases: Sequence[Case] = (
        _case(4096, 4096, 4096),
        _case(1531, 2053, 1027),
        _case(2056, 1032, 1544, 1, 0),
    )
    independent_axes = ({"a": 0, "c": 0}, {"b": 1, "c": 1})
    bench_cases = tuple(
        _case(*sizes, alpha=1, beta=0)
        for sizes in [(4096,) * 3, (1024,) * 3, (4095,) * 3, (8192, 128, 4096)]
    )
    baseline_name = "cuBLAS"
    defaults = MappingProxyType({"alpha": 1, "beta": 0})

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        m, n, k = case.sizes.values()
        return {
            "a": Buffer(signed(rng, m, k).astype(self.operand, copy=False)),
            "b": Buffer(signed(rng, k, n).astype(self.operand, copy=False)),
            "c": Buffer(signed(rng, m, n), "inout"),
            **{name: np.int32(size) for name, size in case.sizes.items()},
            **{name: np.float32(value) for name, value in case.scalars.items()},
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        a, b, c, alpha, beta = as_float64(arguments, "a", "b", "c", "alpha", "beta")
        scale = abs(alpha) * product_scale(a, b) + np.abs(beta * c)
        return {"c": Expected(alpha * (a @ b) + beta * c, self.tolerance(len(b)) * scale)}

    def tolerance(self, k: int) -> float:
        return sum_tolerance(k)

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        a, b, c, alpha, beta = as_float64(arguments, "a", "b", "c", "alpha", "beta")
        product, k = a @ b, len(b)
        yield Mistake("c", product + beta * c, "alpha is ignored")
        yield Mistake("c", alpha * product, "beta is ignored: the old C is dropped")
        yield Mistake("c", alpha * product + c, "beta is ignored: the old C is added unscaled")
        yield Mistake("c", product, "alpha and beta are both ignored")
        yield Mistake("c", beta * product + alpha * c, "alpha and beta are swapped")
        yield Mistake("c", alpha * (product + beta * c), "alpha also scales the old C")
        for terms in sorted({k - 1, 1, *(k - k % tile for tile in (4, 8, 16, 32, 64))} - {k}):
            what = f"each sum stops after {terms} of its {k} products"
            yield Mistake("c", alpha * (a[:, :terms] @ b[:terms]) + beta * c, what)
        for name, left, right in [
            ("a", a.reshape(a.shape[::-1]).T, b),
            ("b", a, b.reshape(b.shape[::-1]).T),
        ]:
            yield Mistake("c", alpha * (left @ right) + beta * c, f"`{name}` is read column-major")

    def flops(self, case: Case) -> int:
        m, n, k = case.sizes.values()
        return 2 * m * n * k

    def traffic(self, case: Case) -> int:
        m, n, k = case.sizes.values()
        passes_over_c = 2 if case.scalars["beta"] else 1
        return np.dtype(self.operand).itemsize * k * (m + n) + 4 * m * n * passes_over_c

    def baseline(self, case: Case, arguments: DeviceArguments) -> Callable[[], None]:
        from cupy.cuda import cublas, get_cublas_handle, runtime

        m, n, k = case.sizes.values()
        operand = runtime.CUDA_R_16F if self.operand is np.float16 else runtime.CUDA_R_32F
        alpha, beta = np.array(arguments["alpha"]), np.array(arguments["beta"])
        handle = get_cublas_handle()
        # This mode and CUBLAS_COMPUTE_32F together rule out TF32.
        cublas.setMathMode(handle, cublas.CUBLAS_DEFAULT_MATH)

        def call() -> None:
            # cuBLAS is column-major, where row-major C = A B reads as C' = B' A'.
            cublas.gemmEx(
                *(handle, cublas.CUBLAS_OP_N, cublas.CUBLAS_OP_N, n, m, k, alpha.ctypes.data),
                *(arguments["b"], operand, n),
                *(arguments["a"], operand, k),
                *(beta.ctypes.data, arguments["c"], runtime.CUDA_R_32F, n),
                *(cublas.CUBLAS_COMPUTE_32F, cublas.CUBLAS_GEMM_DEFAULT),
            )

        return call


class Hgemm(Sgemm):
    name = "hgemm"
    signature = """namespace sgemm {
void launch(const half* a, const half* b, float* c, int m, int n, int k,
            float alpha, float beta, cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper("sgemm::launch", *["const __half*"] * 2, *_AFTER_OPERANDS)
    operand = np.float16

    def tolerance(self, k: int) -> float:
        # Tensor cores truncate their sums, so the error has a part that grows like k.
        return sum_tolerance(k) + EPSILON * k / 2
