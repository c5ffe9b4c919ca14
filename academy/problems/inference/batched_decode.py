"""y[s] = weight x[ends[s] - 1]: one matrix, and the last token of each of several sequences."""

import math
from collections.abc import Iterator
from types import MappingProxyType

import numpy as np

from academy.problems.base import (
    EPSILON,
    Arguments,
    Buffer,
    Case,
    Expected,
    Mistake,
    forwarding_wrapper,
)
from academy.problems.inference._parts import (
    BF16,
    WEIGHT_PASSES,
    Part,
    cases_of,
    data_of,
    products,
    signed_bf16,
    sizes_of,
)
from academy.problems.promises import Promise, at_most, multiple_of
from academy.problems.values import as_float64, poisoned, product_scale

_SIZES = "sequences rows cols"
_DECODING = "one token each"


class BatchedDecode(Part):
    name = "batched-decode"
    signature = """namespace mini_inference {
void batched_gemv(const bf16* weight, const bf16* x, const int* ends, float* y, int sequences,
                  int rows, int cols, cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper(
        "mini_inference::batched_gemv",
        *[f"const {BF16}*"] * 2,
        "const int*",
        "float*",
        *["int"] * 3,
    )
    metrics = MappingProxyType({"weight_passes": WEIGHT_PASSES})

    debug_cases = cases_of(_SIZES, (1, 1, 8), (3, 5, 24), (9, 17, 264))
    cases = (
        *debug_cases,
        *cases_of(_SIZES, (9, 17, 264), (2, 35, 576), (4, 16, 256), (8, 32, 1544), (16, 9, 40)),
        *cases_of(_SIZES, (17, 3, 72), (31, 19, 776), (5, 1031, 8), (2, 4101, 16)),
        # The sequences' rows of x do not fit in a block's shared memory.
        *cases_of(_SIZES, (32, 3, 4104), (2, 2, 28_680)),
        *cases_of(_SIZES, (32, 48, 576), (7, 33, 64), variant=_DECODING),
    )
    budget_case = cases_of(_SIZES, (32, 64, 512), variant=_DECODING)[0]
    full_cases = (
        *cases_of(_SIZES, (8, 8192, 4096), variant=_DECODING),
        *cases_of(_SIZES, (32, 49_152, 576)),
    )
    fixed_sizes = ("sequences", "cols")
    bench_cases = full_cases
    promises = (
        at_most("sequences", 32),
        multiple_of("cols", 8),
        Promise(
            "each sequence ends at a row of x",
            lambda ends, x: 1 <= ends.min() <= ends.max() <= len(x),
        ),
    )

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        sequences, rows, cols = case.sizes.values()
        counts = np.ones(sequences) if case.variant == _DECODING else rng.integers(1, 5, sequences)
        ends = np.cumsum(counts).astype(np.int32)
        return {
            "weight": signed_bf16(rng, rows, cols),
            "x": signed_bf16(rng, int(ends[-1]), cols),
            "ends": Buffer(ends),
            "y": poisoned(sequences, rows),
            **sizes_of(case),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        weight, x = as_float64(arguments, "weight", "x")
        last = x[data_of(arguments["ends"]) - 1]
        y = products(last, weight)
        # Tensor cores truncate their sums, so the error has a part that grows like the length.
        truncation = EPSILON * x.shape[1] / 2 * product_scale(last, weight.T)
        return {"y": Expected(y.value, y.tolerance + truncation)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        (weight, x), ends = as_float64(arguments, "weight", "x"), data_of(arguments["ends"])
        yield Mistake("y", x[: len(ends)] @ weight.T, "sequence s takes row s of x: see `ends`")
        firsts = np.concatenate([[0], ends[:-1]])
        yield Mistake(
            "y", x[firsts] @ weight.T, "each sequence's first token is used, not its last"
        )

    def flops(self, case: Case) -> int:
        return 2 * math.prod(case.sizes.values())

    def traffic(self, case: Case) -> int:
        sequences, rows, cols = case.sizes.values()
        return 2 * (rows + sequences) * cols + 4 * sequences * (rows + 1)
