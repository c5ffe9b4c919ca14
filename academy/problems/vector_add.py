"""c = a + b."""

import numpy as np

from academy.problems.base import (
    EPSILON,
    Arguments,
    Buffer,
    Case,
    Expected,
    KernelProblem,
    forwarding_wrapper,
)
from academy.problems.values import as_float64, poisoned, signed


def _cases(*lengths: int) -> list[Case]:
    return [Case({"n": n}) for n in lengths]


class VectorAdd(KernelProblem):
    name = "vector-add"
    signature = """namespace sgemm {
void launch(const float* a, const float* b, float* c, int n, cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper("sgemm::launch", "const float*", "const float*", "float*", "int")

    # The last is past 1024 blocks of 1024 threads, the largest grid that people hard-code.
    cases = _cases(1, 2, 7, 32, 100, 100, 256, 257, 1023, 1024, 1025, 5002, 70_001, 1_048_579)
    debug_cases = _cases(1, 7, 256, 1025)
    budget_case = Case({"n": 1 << 14})
    full_cases = _cases(1 << 25, 20_000_003)
    independent_axes = ({"a": 0, "b": 0, "c": 0},)
    bench_cases = _cases(1 << 25)

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        n = case.sizes["n"]
        a, b = Buffer(signed(rng, n)), Buffer(signed(rng, n))
        return {"a": a, "b": b, "c": poisoned(n), "n": np.int32(n)}

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        a, b = as_float64(arguments, "a", "b")
        return {"c": Expected(a + b, EPSILON * (np.abs(a) + np.abs(b)))}

    def flops(self, case: Case) -> int:
        return case.sizes["n"]

    def traffic(self, case: Case) -> int:
        return 3 * 4 * case.sizes["n"]
