"""C = epilogue(A B) in fp32: with a bias and GELU, or with a functor that the grader supplies."""

import math
from collections.abc import Iterator

import numpy as np

from academy.problems.base import (
    EPSILON,
    Arguments,
    Array,
    BaselineCall,
    Buffer,
    Case,
    DeviceArguments,
    Expected,
    KernelProblem,
    Mistake,
    forwarding_wrapper,
)
from academy.problems.baselines import import_torch, torch_baseline, torch_view
from academy.problems.values import as_float64, poisoned, product_scale, signed, sum_tolerance

_OWN = "the grader's own epilogue"

_DRIVER = """
struct academy_epilogue {
    const float *academy_scale, *academy_bias;
    __device__ float operator()(float academy_sum, int academy_row, int academy_col) const {
        return academy_sum * academy_scale[academy_row] + academy_bias[academy_col];
    }
};
static void academy_drive(const float* academy_a, const float* academy_b, const float* academy_bias,
                          const float* academy_scale, float* academy_c, int academy_m,
                          int academy_n, int academy_k, int academy_own, cudaStream_t academy_s) {
    if (academy_own) {
        tensorcraft::kernels::launch_gemm_fused(academy_a, academy_b, academy_c, academy_m,
            academy_n, academy_k, academy_epilogue{academy_scale, academy_bias}, academy_s);
    } else {
        tensorcraft::kernels::gemm_bias_gelu(academy_a, academy_b, academy_bias, academy_c,
            academy_m, academy_n, academy_k, academy_s);
    }
}
"""


def _case(m: int, n: int, k: int, variant: str = "") -> Case:
    return Case({"m": m, "n": n, "k": k}, variant=variant)


def _gelu(x: Array) -> Array:
    """NumPy has no erf. Between points this close, a straight line is within 2e-9 of the curve."""
    step = 2.0**-12
    table = np.array([math.erfc(-point / math.sqrt(2)) / 2 for point in np.arange(-8, 9, step)])
    place = (np.clip(x, -8, 8) + 8) / step
    below = place.astype(np.intp)
    return np.asarray(x * (table[below] + (place - below) * np.diff(table)[below]))


class GemmEpilogue(KernelProblem):
    name = "gemm-epilogue"
    signature = """namespace tensorcraft::kernels {
template <typename T, typename Epilogue>
void launch_gemm_fused(const T* A, const T* B, T* C, int M, int N, int K,
                       Epilogue epilogue, cudaStream_t stream = 0);
template <typename T>
void gemm_bias_gelu(const T* A, const T* B, const T* bias, T* C,
                    int M, int N, int K, cudaStream_t stream = 0);
}"""
    wrapper = _DRIVER + forwarding_wrapper(
        "academy_drive", *["const float*"] * 4, "float*", *["int"] * 4
    )

    cases = (
        _case(1, 1, 1),
        _case(2, 3, 5),
        _case(3, 2, 5, _OWN),
        _case(17, 9, 35),
        _case(17, 9, 35),
        _case(1031, 1, 2),
        _case(1, 1031, 3, _OWN),
        # Rows of C that 16-byte stores can cover, in ragged tiles and in whole ones.
        _case(37, 40, 35),
        _case(33, 68, 20, _OWN),
        _case(128, 128, 32),
        _case(131, 134, 19),
        _case(259, 132, 7, _OWN),
        # Enough tiles for a launcher that chooses their size to choose large ones.
        _case(65, 10_250, 2),
        _case(65, 10_250, 1, _OWN),
    )
    debug_cases = (_case(1, 1, 1), _case(17, 9, 19), _case(5, 12, 8, _OWN))
    budget_case = _case(128, 256, 128)
    full_cases = (_case(4096, 4096, 256), _case(1531, 2053, 515))
    bench_cases = (_case(4096, 4096, 256), _case(4096, 4096, 64), _case(4096, 4096, 2048))
    baseline_name = "PyTorch (addmm, then gelu)"

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        m, n, k = case.sizes.values()
        # Sums of about 1 land where GELU bends.
        return {
            "a": Buffer(signed(rng, m, k)),
            "b": Buffer(signed(rng, k, n) * np.float32(k**-0.5)),
            "bias": Buffer(signed(rng, n)),
            "row_scale": Buffer(signed(rng, m)),
            "c": poisoned(m, n),
            **{name: np.int32(size) for name, size in case.sizes.items()},
            "own_epilogue": np.int32(case.variant == _OWN),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        a, b, bias, row_scale = as_float64(arguments, "a", "b", "bias", "row_scale")
        own = arguments["own_epilogue"]
        value = (a @ b) * row_scale[:, None] + bias if own else _gelu(a @ b + bias)
        # Neither epilogue magnifies the sum's error more than twice. erff adds a few roundings.
        error = 2 * sum_tolerance(len(b)) * product_scale(a, b) + 8 * EPSILON * np.abs(bias)
        return {"c": Expected(value, error)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        a, b, bias = as_float64(arguments, "a", "b", "bias")
        product = a @ b
        x = product + bias
        yield Mistake("c", product, "the epilogue is never called")
        if arguments["own_epilogue"]:
            yield Mistake("c", _gelu(x), "launch_gemm_fused applies GELU instead of its `epilogue`")
            return
        yield Mistake("c", x, "the activation is left out")
        yield Mistake("c", _gelu(product), "the bias is left out")
        yield Mistake("c", _gelu(product) + bias, "the bias is added after the activation")
        by_row = np.resize(bias, len(a))[:, None]
        yield Mistake("c", _gelu(product + by_row), "the bias is indexed by row, not by column")
        approximate = x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
        yield Mistake("c", approximate, "GELU is the tanh approximation, not the form with erf")

    def flops(self, case: Case) -> int:
        return 2 * math.prod(case.sizes.values())

    def traffic(self, case: Case) -> int:
        m, n, k = case.sizes.values()
        return 4 * (m * k + k * n + n + m * n)

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        torch, (m, n, k) = import_torch(), case.sizes.values()
        shapes = {"bias": (n,), "a": (m, k), "b": (k, n)}
        inputs = [torch_view(arguments[name], np.float32, *shape) for name, shape in shapes.items()]
        return torch_baseline(lambda: {"c": torch.nn.functional.gelu(torch.addmm(*inputs))})
