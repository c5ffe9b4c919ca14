"""Root-mean-square normalisation of each row, stored in fp16."""

from collections.abc import Iterator
from types import MappingProxyType

import numpy as np

from academy.problems.base import (
    EPSILON,
    Arguments,
    BaselineCall,
    Buffer,
    Case,
    DeviceArguments,
    Expected,
    Mistake,
    forwarding_wrapper,
)
from academy.problems.baselines import import_torch, torch_baseline, torch_view
from academy.problems.promises import at_least
from academy.problems.tensorcraft import _rows
from academy.problems.tensorcraft._rows import RowProblem, row_cases
from academy.problems.values import as_float64, poisoned, signed, sum_tolerance

#: In every other row: squares too large for fp16, and values whose reciprocals are.
_SCALES = {"large values": 300, "tiny values": 3e-6}
_LARGE, _TINY = _SCALES
_EPS = {"eps": 1e-6}
_HALF = np.finfo(np.float16)


class Rmsnorm(RowProblem):
    name = "rmsnorm"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void rmsnorm(const T* input, const T* weight, T* output, size_t batch_size,
             size_t hidden_size, float eps = 1e-6f, cudaStream_t stream = 0);
}"""
    wrapper = forwarding_wrapper(
        "tensorcraft::kernels::rmsnorm<__half>",
        *["const __half*"] * 2,
        *("__half*", "size_t", "size_t", "float"),
    )
    element_bytes = 2
    flops_per_element = 3

    debug_cases = row_cases(*_rows.DEBUG_SHAPES, scalars=_EPS)
    cases = (
        *row_cases(*_rows.SHAPES, scalars=_EPS),
        *row_cases((2, 5), (3, 256), scalars={"eps": 0.5}),
        *row_cases((2, 6), *_rows.LONG_SHAPES, variant=_rows.OUTLIERS, scalars=_EPS),
        *row_cases((2, 4), (3, 512), variant=_LARGE, scalars=_EPS),
        *row_cases((3, 40), variant=_TINY, scalars={"eps": 1e-11}),
    )
    (budget_case,) = row_cases((16, 4096), scalars=_EPS)
    independent_axes = ({"input": 0, "output": 0},)
    bench_cases = row_cases(*_rows.headline_shapes(1 << 26), scalars=_EPS)
    full_cases = (bench_cases[0], *row_cases(_rows.MANY_ROWS, scalars=_EPS))
    promises = (at_least("eps", 0),)
    # PyTorch takes the epsilon of the type that it computes in, which for halves is fp32.
    defaults = MappingProxyType({"eps": EPSILON})

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, cols = case.sizes.values()
        x = _rows.draw_rows(case, rng)
        x[::2] *= _SCALES.get(case.variant, 1)
        return {
            "input": Buffer(x.astype(np.float16)),
            "weight": Buffer(signed(rng, cols).astype(np.float16)),
            "output": poisoned(rows, cols, dtype=np.float16),
            "rows": np.uint64(rows),
            "cols": np.uint64(cols),
            "eps": np.float32(case.scalars["eps"]),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        x, weight, eps = as_float64(arguments, "input", "weight", "eps")
        y = x / np.sqrt(np.square(x).mean(axis=1, keepdims=True) + eps) * weight
        # Two roundings to fp16, since transformers rounds before it applies the weight as well.
        share = float(_HALF.eps) + sum_tolerance(x.shape[1])
        return {"output": Expected(y, share * np.abs(y) + 2 * float(_HALF.smallest_subnormal))}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        x, weight, eps = as_float64(arguments, "input", "weight", "eps")
        squares = np.square(x).mean(axis=1, keepdims=True)
        total = squares * x.shape[1]
        overflowed = np.where(total > float(_HALF.max), np.inf, squares)
        yield Mistake("output", x / np.sqrt(squares + eps), "the weight is not applied")
        for divisor, what in [
            (np.sqrt(overflowed + eps), "the squares are summed in fp16, and overflow"),
            (np.sqrt(eps), "the squares are taken in fp16, and round to zero"),
            (np.sqrt(total + eps), "the sum of squares is not divided by n"),
            (np.sqrt(squares) + eps, "eps is added outside the square root"),
            (np.sqrt(squares + 1e-6), "the argument `eps` is ignored"),
        ]:
            yield Mistake("output", x / divisor * weight, what)
        scale = 1 / np.sqrt(squares + eps)
        yield Mistake(
            "output",
            x * np.where(scale > float(_HALF.max), np.inf, scale) * weight,
            "a step leaves fp16's range, as this row's scale does. Keep every step in float",
        )

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        rows, cols = case.sizes.values()
        x = torch_view(arguments["input"], np.float16, rows, cols)
        weight = torch_view(arguments["weight"], np.float16, cols)
        rms_norm, eps = import_torch().nn.functional.rms_norm, case.scalars["eps"]
        return torch_baseline(lambda: {"output": rms_norm(x, (cols,), weight, eps)})
