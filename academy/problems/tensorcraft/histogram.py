"""counts[v] = how many bytes of the input equal v."""

from collections.abc import Iterator

import numpy as np

from academy.problems.base import (
    Arguments,
    Array,
    Buffer,
    Case,
    Expected,
    KernelProblem,
    Mistake,
    buffers,
)
from academy.problems.promises import at_most
from academy.problems.tensorcraft._offsets import EXACT, padded
from academy.problems.values import as_float64, poisoned
from academy.problems.work import Metric, ratio

_BINS = 256
_SKEWED, _CONSTANT = "nine in ten bytes are 255", "all bytes are equal"

_WRAPPER = """
ACADEMY_EXPORT academy_entry(const uint8_t* input, unsigned* counts, size_t n, int offset,
                             cudaStream_t stream) {
    void (*academy_function)(const uint8_t*, unsigned*, size_t, cudaStream_t) =
        &tensorcraft::kernels::histogram;
    return academy_guarded([&] { academy_function(input + offset, counts, n, stream); });
}
"""

_CUB = """
#include <cub/device/device_histogram.cuh>
#include "cuda_academy/cuda_academy.hpp"

namespace tensorcraft::kernels {
void histogram(const uint8_t* input, unsigned* counts, size_t n, cudaStream_t stream) {
    // Allocated once, so that only the counting is timed.
    static cuda_academy::DeviceBuffer<char> scratch(64 << 20);
    size_t bytes = scratch.bytes();
    CUDA_CHECK(cub::DeviceHistogram::HistogramEven(scratch.data(), bytes, input, counts, 257, 0,
                                                   256, static_cast<int>(n), stream));
}
}
"""


def _case(n: int, variant: str = "", offset: int = 0) -> Case:
    return Case({"n": n}, {"offset": offset}, variant)


class Histogram(KernelProblem):
    name = "histogram"
    signature = """namespace tensorcraft::kernels {
void histogram(const uint8_t* input, unsigned* counts, size_t n, cudaStream_t stream);
}"""
    wrapper = _WRAPPER

    debug_cases = (_case(1), _case(37), _case(5003, offset=3))
    cases = (
        *debug_cases,
        *map(_case, (37, 1024, 1031)),
        _case(2, offset=1),
        _case(4096, offset=8),
        _case(40_009, _SKEWED),
        # More of one value than a 16-bit counter holds.
        _case(70_001, _CONSTANT),
        # Past what a full card's threads cover in one step of 16 bytes.
        _case(3_700_003),
    )
    budget_case = _case(1 << 21)
    full_cases = (_case(1 << 27), _case(50_000_017, _SKEWED, offset=5))
    bench_cases = (_case(1 << 28), _case(1 << 28, _SKEWED))
    baseline_name = "CUB"
    baseline_source = _CUB
    metrics = {  # noqa: RUF012
        "global_atomics_per_element": Metric(
            "Global atomics per byte of input",
            lambda work: ratio(work.counted["global_atomic_bytes"] / 4, work.sizes["n"]),
        )
    }
    promises = (at_most("n", 1 << 30),)

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        n, offset = case.sizes["n"], case.scalars["offset"]
        values = rng.integers(0, _BINS, n, dtype=np.uint8)
        if case.variant == _SKEWED:
            values[rng.integers(0, 10, n, dtype=np.uint8) > 0] = 255
        elif case.variant == _CONSTANT:
            values[:] = values[0]
        return {
            "input": padded(Buffer(values), offset),
            "counts": poisoned(_BINS, dtype=np.uint32),
            "n": np.uint64(n),
            "offset": np.int32(offset),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        return {"counts": Expected(_count(self._passed(arguments)), EXACT)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        values, (before,) = self._passed(arguments), as_float64(arguments, "counts")
        yield Mistake("counts", before + _count(values), "`counts` is not set to zero first")
        for width in (4, 8, 16):
            whole = values[: len(values) // width * width]
            what = f"the bytes after the last whole group of {width} are left out"
            yield Mistake("counts", _count(whole), what)

    def flops(self, case: Case) -> int:
        return 0

    def traffic(self, case: Case) -> int:
        return case.sizes["n"] + 4 * _BINS

    @staticmethod
    def _passed(arguments: Arguments) -> Array:
        (offset,) = as_float64(arguments, "offset")
        return buffers(arguments)["input"].data[int(offset) :]


def _count(values: Array) -> Array:
    """In pieces, because bincount first widens every byte to eight."""
    pieces = np.array_split(values, 1 + len(values) // (1 << 20))
    return np.asarray(np.sum([np.bincount(piece, minlength=_BINS) for piece in pieces], axis=0))
