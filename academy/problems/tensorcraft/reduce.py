"""The sum of an array."""

from collections.abc import Iterator

import numpy as np

from academy.problems.base import (
    Arguments,
    Buffer,
    Case,
    Expected,
    KernelProblem,
    Mistake,
    forwarding_wrapper,
)
from academy.problems.tensorcraft._cooperation import COOPERATION_METRICS
from academy.problems.tensorcraft._offsets import padded
from academy.problems.values import as_float64, poisoned, signed, sum_tolerance

#: Their sums are exact in any order, so one element lost among millions still shows.
_WHOLE = "whole numbers"
_SLICE = "the input is a slice that starts at element 1"

_DRIVER = """
static void academy_drive(const float* academy_input, float* academy_output, size_t academy_n,
                          int academy_offset, cudaStream_t academy_stream) {
    void (*academy_sum)(const float*, float*, size_t, cudaStream_t) =
        &tensorcraft::kernels::reduce_sum<float>;
    academy_sum(academy_input + academy_offset, academy_output, academy_n, academy_stream);
}
"""


def _cases(*sizes: int, variant: str = "") -> list[Case]:
    return [Case({"n": n}, variant=variant) for n in sizes]


class Reduce(KernelProblem):
    name = "reduce"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void reduce_sum(const T* input, float* output, size_t n, cudaStream_t stream = 0);
}"""
    wrapper = _DRIVER + forwarding_wrapper(
        "academy_drive", "const float*", "float*", "size_t", "int"
    )
    metrics = COOPERATION_METRICS

    debug_cases = _cases(1, 33, 1031)
    cases = (
        *_cases(31, 32, 33, 100, 256, 257, 1024, 1031, 1031, 4098, 16_384),
        *_cases(3, 4099, variant=_SLICE),
        # The last has more than 1,024 blocks of 1,024 threads can take in one step.
        *_cases(1, 2, 3, 16_385, 70_003, 1_100_003, variant=_WHOLE),
    )
    budget_case = Case({"n": 1 << 20})
    full_cases = (*_cases(1 << 26), *_cases(40_000_003, variant=_WHOLE))
    bench_cases = full_cases[:1]

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        x = signed(rng, case.sizes["n"])
        if case.variant == _WHOLE:
            x = np.rint(4 * x)
        offset = int(case.variant == _SLICE)
        arrays = {"input": padded(Buffer(x), offset), "output": poisoned(1)}
        return {**arrays, "n": np.uint64(len(x)), "offset": np.int32(offset)}

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        (x,) = as_float64(arguments, "input")
        exact = np.array_equal(x, np.rint(x))
        tolerance = 0.0 if exact else sum_tolerance(len(x)) * np.linalg.norm(x)
        return {"output": Expected(x.sum(keepdims=True), np.array([tolerance]))}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        (x,) = as_float64(arguments, "input")
        n = len(x)
        groups = [1 << power for power in (1, 2, 5, 7, 8, 9, 10)]
        for kept in sorted({1, n - 1, *groups, *(n - n % group for group in groups)}):
            if 0 < kept < n:
                what = f"only the first {kept:,} of the {n:,} elements are added"
                yield Mistake("output", x[:kept].sum(keepdims=True), what)
        for times, who in [(32, "every lane of a warp"), (256, "every thread of a block")]:
            yield Mistake("output", times * x.sum(keepdims=True), f"{who} adds the same total")

    def flops(self, case: Case) -> int:
        return case.sizes["n"] - 1

    def traffic(self, case: Case) -> int:
        return 4 * case.sizes["n"] + 4
