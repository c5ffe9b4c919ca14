"""Layer normalisation of each row."""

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

_LARGE_MEAN, _CONSTANT = "a large mean", "constant rows"
_EPS = {"eps": 1e-5}


class Layernorm(RowProblem):
    name = "layernorm"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void layernorm(const T* input, const T* gamma, const T* beta, T* output,
               size_t batch_size, size_t hidden_size, float eps = 1e-5f,
               cudaStream_t stream = 0);
}"""
    wrapper = forwarding_wrapper(
        "tensorcraft::kernels::layernorm<float>",
        *["const float*"] * 3,
        *("float*", "size_t", "size_t", "float"),
    )
    flops_per_element = 4

    debug_cases = row_cases(*_rows.DEBUG_SHAPES, scalars=_EPS)
    cases = (
        *row_cases(*_rows.SHAPES, scalars=_EPS),
        *row_cases((1, 5), (3, 256), scalars={"eps": 0.5}),
        *row_cases(*_rows.LONG_SHAPES, variant=_rows.OUTLIERS, scalars=_EPS),
        *row_cases((6, 35), (6, 256), (4, 2051), (2, 33_004), variant=_LARGE_MEAN, scalars=_EPS),
        *row_cases((4, 100), variant=_CONSTANT, scalars=_EPS),
    )
    (budget_case,) = row_cases((16, 4096), scalars=_EPS)
    independent_axes = ({"input": 0, "output": 0},)
    bench_cases = row_cases(*_rows.headline_shapes(1 << 25), scalars=_EPS)
    full_cases = (bench_cases[0], *row_cases(_rows.MANY_ROWS, scalars=_EPS))
    promises = (at_least("eps", 0),)
    defaults = MappingProxyType({"eps": 1e-5})

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, cols = case.sizes.values()
        x, means = _rows.draw_rows(case, rng), signed(rng, rows, 1)
        if case.variant == _LARGE_MEAN:
            # Squares of this size are rounded by more than the whole variance.
            means += np.copysign(np.float32(12_000), means)
        elif case.variant == _CONSTANT:
            x[:] = 0
        x += means
        return {
            "input": Buffer(x),
            "gamma": Buffer(signed(rng, cols)),
            "beta": Buffer(signed(rng, cols)),
            "output": poisoned(rows, cols),
            "rows": np.uint64(rows),
            "cols": np.uint64(cols),
            "eps": np.float32(case.scalars["eps"]),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        x, gamma, beta, eps = as_float64(arguments, "input", "gamma", "beta", "eps")
        mean, variance = x.mean(axis=1, keepdims=True), x.var(axis=1, keepdims=True)
        deviation = np.sqrt(variance + eps)
        standard = (x - mean) / deviation
        # An fp32 mean errs by a share of the row's magnitude, which the division then magnifies.
        magnitude = np.sqrt(mean**2 + variance) / deviation
        tolerance = (np.abs(standard) + magnitude) * (sum_tolerance(x.shape[1]) * np.abs(gamma))
        return {"output": Expected(standard * gamma + beta, tolerance + 2 * EPSILON * np.abs(beta))}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        x, gamma, beta, eps = as_float64(arguments, "input", "gamma", "beta", "eps")
        cols, variance = x.shape[1], x.var(axis=1, keepdims=True)
        centred = x - x.mean(axis=1, keepdims=True)
        standard = centred / np.sqrt(variance + eps)
        yield Mistake("output", standard * gamma, "beta is not added")
        yield Mistake("output", standard + beta, "gamma is not applied")
        for divisor, what in [
            (np.sqrt(variance * cols / max(cols - 1, 1) + eps), "the variance divides by n - 1"),
            (np.sqrt(variance * cols + eps), "the sum of squares is not divided by n"),
            (np.sqrt(variance) + eps, "eps is added outside the square root"),
            (np.sqrt(variance + 1e-5), "the argument `eps` is ignored"),
            (np.sqrt(eps), "each thread's squares are not moved from its own mean to the row's"),
            (variance + eps, "the square root is missing"),
        ]:
            yield Mistake("output", centred / divisor * gamma + beta, what)

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        rows, cols = case.sizes.values()
        x = torch_view(arguments["input"], np.float32, rows, cols)
        gamma, beta = (torch_view(arguments[name], np.float32, cols) for name in ("gamma", "beta"))
        layer_norm, eps = import_torch().nn.functional.layer_norm, case.scalars["eps"]
        return torch_baseline(lambda: {"output": layer_norm(x, (cols,), gamma, beta, eps)})
