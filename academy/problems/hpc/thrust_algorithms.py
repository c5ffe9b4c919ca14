"""The root mean square of some readings, and their outliers in order."""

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
from academy.problems.baselines import cupy_view
from academy.problems.values import as_float64, poisoned, signed, sum_tolerance

#: Thrust sums in a tree, whose error stops growing with the length at about this.
_TREE_TOLERANCE = 64 * EPSILON


def _cases(*pairs: tuple[int, float]) -> list[Case]:
    return [Case({"n": n}, {"limit": limit}) for n, limit in pairs]


def _padded(values: Array, arguments: Arguments) -> Array:
    [rest] = as_float64(arguments, "outliers")
    return np.concatenate([values, rest[values.size :]])


class ThrustAlgorithms(KernelProblem):
    name = "thrust-algorithms"
    signature = """namespace hpc {
struct Summary { float rms; int count; };
Summary summarize(const float* readings, int n, float limit, float* outliers);
}"""
    # A kernel stores the summary, since a copy to the device would look like the host's answer.
    wrapper = """
__global__ void academy_store(float rms, int count, float* rms_out, int* count_out) {
    *rms_out = rms;
    *count_out = count;
}
ACADEMY_EXPORT academy_entry(const float* academy_0, int academy_1, float academy_2,
        float* academy_3, float* academy_4, int* academy_5, cudaStream_t academy_6) {
    hpc::Summary (*academy_function)(const float*, int, float, float*) = &hpc::summarize;
    return academy_guarded([&] {
        cudaStreamSynchronize(academy_6);
        const hpc::Summary found = academy_function(academy_0, academy_1, academy_2, academy_3);
        academy_store<<<1, 1, 0, academy_6>>>(found.rms, found.count, academy_4, academy_5);
    });
}
"""
    on_stream = False
    baseline_name = "CuPy"

    # Magnitudes run from 0.25 to 2, so a limit of 0 keeps all and 2 keeps none. The longest case
    # is past the size at which CUB's sort and reduction change from one block to many.
    cases = _cases((1, 0), (1, 2), (7, 1), (100, 1.5), (100, 0.5), (1025, 2), (12_003, 0.75))
    debug_cases = _cases((7, 1))
    [budget_case] = _cases((1 << 16, 1.984375))
    full_cases = _cases((1 << 24, 1.875), (3_000_017, 0))
    bench_cases = full_cases[:1]

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        n, limit = case.sizes["n"], np.float32(case.scalars["limit"])
        readings = signed(rng, n)
        if n == 1:
            # Above 1, so that a sum in an int is not plain zero, and can be recognised.
            readings = readings / 2 + np.sign(readings)
        else:
            readings[rng.choice(n, 2, replace=False)] = limit, -limit
        return {
            "readings": Buffer(readings),
            "n": np.int32(n),
            "limit": limit,
            "outliers": Buffer(np.full(n, 777, np.float32), "inout"),
            "rms": poisoned(1),
            "count": poisoned(1, dtype=np.int32),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        readings, limit = as_float64(arguments, "readings", "limit")
        rms = np.sqrt(np.mean(readings**2, keepdims=True))
        outliers = np.sort(readings[np.abs(readings) > limit])[::-1]
        return {
            "rms": Expected(rms, rms * min(sum_tolerance(readings.size), _TREE_TOLERANCE)),
            "count": Expected(np.array([outliers.size]), np.zeros(1)),
            "outliers": Expected(_padded(outliers, arguments), np.zeros(1)),
        }

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        readings, limit = as_float64(arguments, "readings", "limit")
        mean, kept = np.mean(readings**2, keepdims=True), readings[np.abs(readings) > limit]
        yield Mistake("rms", mean, "the square root is left out")
        yield Mistake("rms", np.sqrt(mean * readings.size), "the sum is not divided by n")
        whole = np.sqrt(np.mean(np.floor(readings**2), keepdims=True))
        yield Mistake("rms", whole, "the sum is an int: its first value must be 0.0f, not 0")
        yield Mistake("count", np.array(np.sum(readings > limit)), "negative outliers are left out")
        with_ties = np.array(np.sum(np.abs(readings) >= limit))
        yield Mistake("count", with_ties, "`>=` stands in place of `>`")
        by_magnitude = _padded(kept[np.argsort(-np.abs(kept))], arguments)
        yield Mistake("outliers", by_magnitude, "they are sorted by magnitude, not by value")
        yield Mistake("outliers", _padded(kept, arguments), "the outliers are not sorted")
        yield Mistake("outliers", _padded(np.sort(kept), arguments), "the smallest comes first")

    def flops(self, case: Case) -> int:
        return 2 * case.sizes["n"]

    def traffic(self, case: Case) -> int:
        return 2 * 4 * case.sizes["n"]

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        import cupy

        n = case.sizes["n"]
        readings, outliers = (
            cupy_view(arguments[name], np.float32, n) for name in ("readings", "outliers")
        )
        rms = cupy_view(arguments["rms"], np.float32, 1)
        count = cupy_view(arguments["count"], np.int32, 1)

        def call() -> None:
            rms[:] = cupy.sqrt(cupy.sum(readings * readings) / n)
            kept = cupy.sort(readings[cupy.abs(readings) > arguments["limit"]])
            outliers[: kept.size] = kept[::-1]
            count.fill(kept.size)

        return call
