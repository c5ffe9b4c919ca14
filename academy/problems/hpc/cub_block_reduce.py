"""The sum and the maximum of some integers, from a kernel of the learner's own."""

from collections.abc import Iterator
from types import MappingProxyType

import numpy as np

from academy.problems.base import Arguments, Buffer, Case, Expected, KernelProblem, Mistake, buffers
from academy.problems.values import poisoned
from academy.problems.work import Metric, Work, ratio
from academy.simulator.records import Report

_INT = np.iinfo(np.int32)
_NEGATIVE, _LOWEST = "all negative", "all the lowest int"


def _atomics_per_block(work: Work) -> float:
    atomics = work.counted["global_atomics"] + work.counted["shared_atomics"]
    return ratio(atomics, _most_blocks(work))


def _most_blocks(work: Work) -> int:
    return max((int(np.prod(launch.grid)) for launch in work.launches), default=0)


class CubBlockReduce(KernelProblem):
    name = "cub-block-reduce"
    signature = """namespace hpc {
void sum_and_max(cuda::std::span<const int> values, long long* total, long long* largest,
                 cudaStream_t stream);
}"""
    wrapper = """
#include <cuda/std/span>
ACADEMY_EXPORT academy_entry(const int* academy_0, int academy_1, long long* academy_2,
        long long* academy_3, cudaStream_t academy_4) {
    using AcademySpan = cuda::std::span<const int>;
    void (*academy_function)(AcademySpan, long long*, long long*, cudaStream_t) = &hpc::sum_and_max;
    return academy_guarded([&] {
        academy_function(AcademySpan(academy_0, academy_1), academy_2, academy_3, academy_4);
    });
}
"""
    # Built with -G, two BlockReduces take 2,000 instructions, in each warp of even a fixed grid.
    spare_instructions = 24_000_000
    baseline_name = "thrust::reduce"
    baseline_source = """
#include <thrust/execution_policy.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/reduce.h>
#include <climits>
#include <cuda/std/span>
namespace hpc {
struct Both { long long total, largest; };
struct Widen { __host__ __device__ Both operator()(int x) const { return {x, x}; } };
struct Join {
    __host__ __device__ Both operator()(Both a, Both b) const {
        return {a.total + b.total, a.largest > b.largest ? a.largest : b.largest};
    }
};
__global__ void store(Both both, long long* total, long long* largest) {
    *total = both.total;
    *largest = both.largest;
}
void sum_and_max(cuda::std::span<const int> values, long long* total, long long* largest,
                 cudaStream_t stream) {
    const auto first = thrust::make_transform_iterator(values.data(), Widen{});
    const Both both = thrust::reduce(thrust::cuda::par.on(stream), first, first + values.size(),
                                     Both{0, LLONG_MIN}, Join{});
    store<<<1, 1, 0, stream>>>(both, total, largest);
}
}
"""
    metrics = MappingProxyType(
        {
            "atomics_per_block": Metric("Atomic operations per block", _atomics_per_block),
            "values_per_block": Metric(
                "Values per block", lambda work: ratio(work.sizes["n"], _most_blocks(work))
            ),
        }
    )

    cases = (
        Case({"n": 1}),
        Case({"n": 3}, variant=_LOWEST),
        Case({"n": 7}, variant=_NEGATIVE),
        *(Case({"n": n}) for n in (100, 100, 256, 257, 1025)),
        Case({"n": 5003}, variant=_NEGATIVE),
        Case({"n": 70_001}),
    )
    debug_cases = (cases[2], Case({"n": 4101}))
    # Also the case that is past 1024 blocks of 1024 threads.
    budget_case = Case({"n": 1 << 21})
    full_cases = (Case({"n": 1 << 26}), Case({"n": 20_000_003}, variant=_NEGATIVE))
    bench_cases = full_cases[:1]

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        n = case.sizes["n"]
        end = {_NEGATIVE: 0, _LOWEST: _INT.min + 1}.get(case.variant, _INT.max)
        return {
            "values": Buffer(rng.integers(_INT.min, end, n, dtype=np.int32)),
            "n": np.int32(n),
            "total": poisoned(1, dtype=np.int64),
            # Above every int, so that an answer which forgets to set it cannot get a maximum right.
            "largest": Buffer(np.array([0x5A5A_5A5A_5A5A]), "out"),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        values = buffers(arguments)["values"].data
        return {
            "total": Expected(values.sum(dtype=np.int64, keepdims=True), np.zeros(1)),
            "largest": Expected(values.max(keepdims=True).astype(np.int64), np.zeros(1)),
        }

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        values, before = buffers(arguments)["values"].data, buffers(arguments)["total"].data
        unset = before + values.sum(dtype=np.int64)
        yield Mistake("total", unset, "`total` is added to, but never set to 0")
        yield Mistake("total", values.sum(dtype=np.int32), "the sum is held in 32 bits")

    def review(self, case: Case, report: Report) -> str | None:
        for launch in report.launches:
            if "cub::" in launch.kernel and "DeviceReduce" in launch.kernel:
                return (
                    "the values are right, but come from CUB's own DeviceReduce kernels. That is "
                    "what to use at work; here, write the kernel around cub::BlockReduce."
                )
        return None

    def flops(self, case: Case) -> int:
        return 0

    def traffic(self, case: Case) -> int:
        return 4 * case.sizes["n"] + 16
