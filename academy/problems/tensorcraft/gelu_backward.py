"""grad_input = grad_output * gelu'(input), for the exact GELU."""

import functools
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
)
from academy.problems.baselines import import_torch, torch_baseline, torch_view
from academy.problems.promises import at_most
from academy.problems.tensorcraft._offsets import expected_after, misalignments, padded
from academy.problems.values import as_float64, poisoned, signed
from academy.problems.work import Metric, moved, ratio

#: Beyond this the normal distribution's tails are below 1e-15.
_REACH = 8
_STEPS_PER_UNIT = 8192

_OFFSETS = ("grad_output_offset", "input_offset", "grad_input_offset")

_WRAPPER = """
ACADEMY_EXPORT academy_entry(const float* grad_output, const float* input, float* grad_input,
                             size_t n, int grad_output_offset, int input_offset,
                             int grad_input_offset, cudaStream_t stream) {
    void (*academy_function)(const float*, const float*, float*, size_t, cudaStream_t) =
        &tensorcraft::kernels::gelu_backward<float>;
    return academy_guarded([&] {
        academy_function(grad_output + grad_output_offset, input + input_offset,
                         grad_input + grad_input_offset, n, stream);
    });
}
"""


@functools.cache
def _cdf_table() -> Array:
    steps = range(-_REACH * _STEPS_PER_UNIT, _REACH * _STEPS_PER_UNIT + 2)
    return np.array([math.erfc(-step / _STEPS_PER_UNIT / math.sqrt(2)) / 2 for step in steps])


def normal_cdf(x: Array) -> Array:
    """NumPy has no erf, so this interpolates in a table of Python's. It errs by under 5e-10."""
    table = _cdf_table()
    fraction, whole = np.modf((np.clip(x, -_REACH, _REACH) + _REACH) * _STEPS_PER_UNIT)
    below = whole.astype(np.intp)
    return np.asarray(np.take(table, below) + fraction * np.diff(table)[below])


def normal_pdf(x: Array) -> Array:
    return np.asarray(np.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def _case(n: int, variant: str = "", offsets: tuple[int, ...] = (0, 0, 0)) -> Case:
    return Case({"n": n}, dict(zip(_OFFSETS, offsets, strict=True)), variant)


class GeluBackward(KernelProblem):
    name = "gelu-backward"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void gelu_backward(const T* grad_output, const T* input, T* grad_input, size_t n,
                   cudaStream_t stream);
}"""
    wrapper = _WRAPPER

    grader_scalars = _OFFSETS
    debug_cases = (_case(1), _case(7), _case(1031, offsets=(1, 2, 3)))
    cases = (
        *debug_cases,
        *map(_case, (7, 1031, 2048)),
        _case(2050, "extreme inputs"),
        *(_case(1028, offsets=offsets) for offsets in misalignments(3)),
        # Past what 4096 blocks of 256 threads cover in one step of vectors.
        _case(4_300_003),
    )
    budget_case = _case(16_384)
    full_cases = (_case(1 << 24), _case(5_000_011, "extreme inputs"))
    bench_cases = (_case(1 << 25),)
    baseline_name = "PyTorch"
    metrics = {  # noqa: RUF012
        "passes_over_inputs": Metric(
            "Passes over the two inputs",
            lambda work: ratio(moved(work.counted, "global_load"), 8 * work.sizes["n"]),
        )
    }
    promises = (at_most("n", 1 << 30),)

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        n = case.sizes["n"]
        x = 2 * rng.standard_normal(n, dtype=np.float32)
        if case.variant:
            # From next to nothing to values whose square overflows a float.
            x *= np.float32(10) ** rng.integers(-6, 22, n).astype(np.float32)
            x[::50] = 0
        arrays = {
            "grad_output": Buffer(signed(rng, n)),
            "input": Buffer(x),
            "grad_input": poisoned(n),
        }
        return {
            **{name: padded(each, case.scalars[f"{name}_offset"]) for name, each in arrays.items()},
            "n": np.uint64(n),
            **{name: np.int32(case.scalars[name]) for name in _OFFSETS},
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        grad, x, offset = self._passed(arguments)
        # Both terms are at most 1 and good to a few roundings. They cancel near x = -0.75, so the
        # error is not relative to their sum. The tanh form is hundreds of times further off.
        tolerance = 8 * EPSILON * np.abs(grad)
        value = grad * (normal_cdf(x) + x * normal_pdf(x))
        return {"grad_input": expected_after(offset, value, tolerance)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        grad, x, offset = self._passed(arguments)
        cdf, pdf, root = normal_cdf(x), normal_pdf(x), math.sqrt(2 / math.pi)
        t = np.tanh(root * (x + 0.044715 * x**3))
        tanh_slope = (1 + t + x * (1 - t * t) * root * (1 + 3 * 0.044715 * x * x)) / 2
        swapped = x * (normal_cdf(grad) + grad * normal_pdf(grad))
        for value, what in [
            (cdf + x * pdf, "the slope is not multiplied by `grad_output`"),
            (grad * cdf, "the product rule's second term, x * pdf(x), is missing"),
            (grad * (cdf + pdf), "pdf(x) is not multiplied by x"),
            (grad * x * cdf, "GELU itself is used in place of its slope"),
            (grad * tanh_slope, "the tanh approximation is used in place of erf"),
            (swapped, "`grad_output` and `input` are swapped"),
        ]:
            yield Mistake("grad_input", expected_after(offset, value).value, what)

    def flops(self, case: Case) -> int:
        return 8 * case.sizes["n"]

    def traffic(self, case: Case) -> int:
        return 12 * case.sizes["n"]

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        backward, n = import_torch().ops.aten.gelu_backward, case.sizes["n"]
        grad, x = (torch_view(arguments[name], np.float32, n) for name in ("grad_output", "input"))
        return torch_baseline(lambda: {"grad_input": backward(grad, x)})

    @staticmethod
    def _passed(arguments: Arguments) -> tuple[Array, Array, int]:
        grad, x = as_float64(arguments, "grad_output", "input")
        grad_skipped, x_skipped, offset = map(int, as_float64(arguments, *_OFFSETS))
        return grad[grad_skipped:], x[x_skipped:], offset
