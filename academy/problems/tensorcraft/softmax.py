"""Softmax along each row."""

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
    Mistake,
    forwarding_wrapper,
)
from academy.problems.baselines import torch_baseline, torch_view
from academy.problems.tensorcraft import _rows
from academy.problems.tensorcraft._rows import RowProblem, row_cases
from academy.problems.values import as_float64, poisoned, sum_tolerance

_LARGE, _NEGATIVE, _MASKED = "large logits", "logits far below zero", "masked with -inf"
_EXTREME = "equal logits near the ends of float's range"
#: A fast exponential may flush results below the normal floats to zero.
_FLUSHED = 2 * float(np.finfo(np.float32).tiny)


def _normalized(weights: Array, axis: int = 1) -> Array:
    return np.asarray(weights / weights.sum(axis=axis, keepdims=True))


class Softmax(RowProblem):
    name = "softmax"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void softmax(const T* input, T* output, size_t batch_size, size_t dim,
             cudaStream_t stream = 0);
}"""
    wrapper = forwarding_wrapper(
        "tensorcraft::kernels::softmax<float>", "const float*", "float*", "size_t", "size_t"
    )
    flops_per_element = 2

    debug_cases = row_cases(*_rows.DEBUG_SHAPES)
    cases = (
        *row_cases(*_rows.SHAPES, (2, 33_001)),
        *row_cases(*_rows.LONG_SHAPES, variant=_rows.OUTLIERS),
        *row_cases((2, 5), (4, 1024), (1, 33_004), variant=_LARGE),
        *row_cases((2, 5), (1, 33_004), variant=_NEGATIVE),
        *row_cases((2, 8), variant=_EXTREME),
        *row_cases((4, 5), (4, 1024), (3, 2051), (2, 33_004), variant=_MASKED),
    )
    (budget_case,) = row_cases((16, 4096))
    independent_axes = ({"input": 0, "output": 0},)
    bench_cases = row_cases(*_rows.headline_shapes(1 << 25), (512, 50_257))
    full_cases = (bench_cases[0], *row_cases(_rows.MANY_ROWS, variant=_MASKED))

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, cols = case.sizes.values()
        x = _rows.draw_rows(case, rng)
        if case.variant in (_LARGE, _NEGATIVE):
            x += 1000 if case.variant == _LARGE else -1000
        elif case.variant == _EXTREME:
            # Past any stand-in for infinity, like -1e30. A power of two scales exactly for exp2.
            x[0::2], x[1::2] = -(2.0**126), 2.0**126
        elif case.variant == _MASKED:
            # Whole threads and warps see nothing but -inf, at the start of a row or at its end.
            masked = rng.random((rows, cols)) < 0.3
            masked[0::2, : 3 * cols // 4] = masked[1::2, cols // 4 :] = True
            masked[0::2, -1] = masked[1::2, 0] = False
            x[masked] = -np.inf
        return {
            "input": Buffer(x),
            "output": poisoned(rows, cols),
            "rows": np.uint64(rows),
            "cols": np.uint64(cols),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        (x,) = as_float64(arguments, "input")
        peak = x.max(axis=1, keepdims=True)
        below = np.minimum(peak - x, 200)
        y = _normalized(np.exp(x - peak))
        # Rounding an exponent e costs a share of about EPSILON |e|, and an answer may round the
        # logit itself, when it scales it for exp2. Equal logits are all rounded alike.
        scaled = 2 * EPSILON * np.abs(peak) * below.any(axis=1, keepdims=True)
        share = 4 * EPSILON * below + (scaled + sum_tolerance(x.shape[1]))
        return {"output": Expected(y, share * y + _FLUSHED)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        (x,) = as_float64(arguments, "input")
        weights = np.exp(x - x.max(axis=1, keepdims=True))
        with np.errstate(all="ignore"):
            unshifted = _normalized(np.exp(x.astype(np.float32)))
            by_column = _normalized(np.exp(x - x.max(axis=0)), axis=0)
            partial = {
                size: weights / weights[:, :size].sum(axis=1, keepdims=True)
                for size in (32, 128, 256, 512, 1024)
            }
        yield Mistake(
            "output",
            np.where(x.max(axis=1, keepdims=True) < -100, np.nan, _normalized(weights)),
            "the running maximum starts above every logit of the row. Start it at -FLT_MAX",
        )
        yield Mistake("output", unshifted, "the row's maximum is not subtracted before `exp`")
        yield Mistake(
            "output",
            np.where(np.isinf(x).any(axis=1, keepdims=True), np.nan, _normalized(weights)),
            "a maximum of -inf is subtracted from a logit of -inf",
        )
        yield Mistake("output", weights, "the exponentials are not divided by their sum")
        yield Mistake(
            "output",
            weights / x.shape[1],
            "the threads' sums are added without being corrected to the row's maximum",
        )
        yield Mistake("output", by_column, "the softmax runs down the columns")
        for size, value in partial.items():
            yield Mistake("output", value, f"the sum covers only the first {size} columns")

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        x = torch_view(arguments["input"], np.float32, *case.sizes.values())
        return torch_baseline(lambda: {"output": x.softmax(dim=1)})
