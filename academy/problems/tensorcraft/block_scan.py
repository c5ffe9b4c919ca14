"""The exclusive prefix sum of an array of integers."""

from collections.abc import Iterator, Sequence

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
    forwarding_wrapper,
)
from academy.problems.tensorcraft._cooperation import COOPERATION_METRICS
from academy.problems.values import poisoned


def _cases(*sizes: int) -> Sequence[Case]:
    return [Case({"n": n}) for n in sizes]


def _exclusive(x: Array) -> Array:
    sums = np.zeros_like(x)
    np.cumsum(x[:-1], out=sums[1:])
    return sums


class BlockScan(KernelProblem):
    name = "block-scan"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void exclusive_scan(const T* input, T* output, size_t n, cudaStream_t stream = 0);
}"""
    wrapper = forwarding_wrapper(
        "tensorcraft::kernels::exclusive_scan<int>", "const int*", "int*", "size_t"
    )
    metrics = COOPERATION_METRICS

    debug_cases = _cases(1, 33, 1031, 8195)
    # The last has more tiles of 1,024 than a block has threads.
    cases = _cases(
        1, 2, 3, 32, 33, 100, 256, 257, 1024, 1031, 1031, 8192, 8195, 70_002, 70_002, 1_050_003
    )
    budget_case = Case({"n": 1 << 18})
    full_cases = _cases(1 << 26, 20_000_003)
    bench_cases = full_cases[:1]

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        n = case.sizes["n"]
        # No sum overflows, but short arrays have sums that a float cannot hold.
        largest = (2**31 - 1) // n
        x = rng.integers(-largest, largest, n, dtype=np.int32)
        x[x == 0] = 1
        return {"input": Buffer(x), "output": poisoned(n, dtype=np.int32), "n": np.uint64(n)}

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        x = buffers(arguments)["input"].data
        return {"output": Expected(_exclusive(x), np.zeros(1))}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        x = buffers(arguments)["input"].data
        right = _exclusive(x)
        yield Mistake("output", right + x, "the scan is inclusive: each sum has its own element")
        for size in (1 << power for power in range(15, 4, -1)):
            starts = np.arange(len(x)) // size * size
            restarted = right - right[starts]
            yield Mistake("output", restarted, f"the sum starts afresh every {size:,} elements")
            yield Mistake(
                "output",
                right - right[np.maximum(starts - size, 0)],
                f"each group of {size:,} gets the total of the one before it, not of all before it",
            )

    def flops(self, case: Case) -> int:
        return 0

    def traffic(self, case: Case) -> int:
        return 8 * case.sizes["n"]
