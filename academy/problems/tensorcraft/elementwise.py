"""output[i] = func(input[i]), for a functor that the answer has never seen."""

from collections.abc import Iterator
from types import MappingProxyType

import numpy as np

from academy.problems.base import (
    EPSILON,
    Arguments,
    Array,
    Buffer,
    Case,
    Expected,
    KernelProblem,
    Mistake,
)
from academy.problems.promises import at_most
from academy.problems.tensorcraft._offsets import expected_after, misalignments, padded
from academy.problems.values import as_float64, poisoned, signed

_WRAPPER = """
struct AcademyBend {
    float above, below;
    __device__ float operator()(float x) const { return x * (x > 0.0f ? above : below); }
};

ACADEMY_EXPORT academy_entry(const float* input, float* output, size_t n, float above, float below,
                             int input_offset, int output_offset, cudaStream_t stream) {
    return academy_guarded([&] {
        tensorcraft::kernels::launch_elementwise(input + input_offset, output + output_offset, n,
                                                 AcademyBend{above, below}, stream);
    });
}
"""


def _case(n: int, input_offset: int = 0, output_offset: int = 0, above: float = 1.5) -> Case:
    offsets = {"input_offset": input_offset, "output_offset": output_offset}
    return Case({"n": n}, {"above": above, "below": -0.125, **offsets})


class Elementwise(KernelProblem):
    name = "elementwise"
    signature = """namespace tensorcraft::kernels {
template <typename T, typename Func>
void launch_elementwise(const T* input, T* output, size_t n, Func func, cudaStream_t stream);
}"""
    wrapper = _WRAPPER

    grader_scalars = ("input_offset", "output_offset")
    debug_cases = (_case(1), _case(7), _case(1030), _case(1031, 1, 3))
    cases = (
        *debug_cases,
        *map(_case, (2, 3, 4, 7, 1024, 4097)),
        _case(4097, above=0.75),
        *(_case(2052, *offsets) for offsets in misalignments(2)),
        _case(2, 1, 1),
        # Past what 4096 blocks of 256 threads cover in one step, with and without vectors.
        _case(1_100_003, 1, 0),
        _case(4_300_003),
    )
    budget_case = _case(65_536)
    full_cases = (_case(1 << 26), _case(10_000_019, 1, 2))
    bench_cases = full_cases[:1]
    promises = (at_most("n", 1 << 30),)
    # As in leaky_relu.
    defaults = MappingProxyType({"above": 1, "below": 0.01})

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        n, scalars = case.sizes["n"], case.scalars
        return {
            "input": padded(Buffer(signed(rng, n)), scalars["input_offset"]),
            "output": padded(poisoned(n), scalars["output_offset"]),
            "n": np.uint64(n),
            **{name: np.float32(scalars[name]) for name in ("above", "below")},
            **{name: np.int32(scalars[name]) for name in ("input_offset", "output_offset")},
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        x, offset = self._passed(arguments)
        value = self._bend(arguments, x)
        # The functor rounds once.
        return {"output": expected_after(offset, value, EPSILON * np.abs(value))}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        x, offset = self._passed(arguments)
        twice = self._bend(arguments, self._bend(arguments, x))
        for value, what in [(x, "`func` is never called"), (twice, "`func` is applied twice")]:
            yield Mistake("output", expected_after(offset, value).value, what)

    def flops(self, case: Case) -> int:
        return case.sizes["n"]

    def traffic(self, case: Case) -> int:
        return 8 * case.sizes["n"]

    @staticmethod
    def _passed(arguments: Arguments) -> tuple[Array, int]:
        x, skipped, offset = as_float64(arguments, "input", "input_offset", "output_offset")
        return x[int(skipped) :], int(offset)

    @staticmethod
    def _bend(arguments: Arguments, x: Array) -> Array:
        return np.asarray(x * np.where(x > 0, *as_float64(arguments, "above", "below")))
