"""out[t] = table[ids[t]], from bf16 to fp32."""

from collections.abc import Iterator

import numpy as np

from academy.problems.base import Arguments, Buffer, Case, Expected, Mistake, forwarding_wrapper
from academy.problems.inference._parts import BF16, Part, cases_of, data_of, signed_bf16
from academy.problems.promises import Promise, multiple_of
from academy.problems.values import poisoned

_SIZES = "tokens hidden vocabulary"


class Embedding(Part):
    name = "embedding"
    signature = """namespace mini_inference {
void embed(const bf16* table, const int* ids, float* out, int tokens, int hidden,
           cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper(
        "mini_inference::embed", f"const {BF16}*", "const int*", "float*", "int", "int"
    )

    debug_cases = cases_of(_SIZES, (1, 8, 3), (3, 24, 7), (5, 576, 11))
    cases = (
        *debug_cases,
        # The same shape again; ids past 16 bits; many tokens; rows past a block's 1024 threads.
        *cases_of(_SIZES, (5, 576, 11), (37, 8, 70_001), (1031, 16, 97), (2, 8200, 5)),
    )
    budget_case = cases_of(_SIZES, (16, 1024, 64))[0]
    full_cases = cases_of(_SIZES, (32_768, 576, 49_152))
    fixed_sizes = ("hidden",)
    bench_cases = full_cases
    promises = (
        multiple_of("hidden", 8),
        Promise(
            "every id is in the table",
            lambda ids, vocabulary: 0 <= ids.min() <= ids.max() < vocabulary,
        ),
    )

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        tokens, hidden, vocabulary = case.sizes.values()
        ids = rng.integers(vocabulary, size=tokens, dtype=np.int32)
        ids[-1], ids[0] = 0, vocabulary - 1
        return {
            "table": signed_bf16(rng, vocabulary, hidden),
            "ids": Buffer(ids),
            "out": poisoned(tokens, hidden),
            "tokens": np.int32(tokens),
            "hidden": np.int32(hidden),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        rows = data_of(arguments["table"])[data_of(arguments["ids"])].astype(np.float64)
        # Every bf16 is a float, so nothing is rounded.
        return {"out": Expected(rows, np.zeros_like(rows))}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        table, ids = data_of(arguments["table"]), data_of(arguments["ids"])
        right = table[ids].astype(np.float64)
        in_order = table[np.arange(len(ids)) % len(table)].astype(np.float64)
        yield Mistake("out", in_order, "token t takes row t of the table, not row ids[t]")
        swapped = right.reshape(-1, 2)[:, ::-1].reshape(right.shape)
        yield Mistake("out", swapped, "the halves of each 32-bit word are swapped: low comes first")
        as_half = table[ids].view(np.float16).astype(np.float64)
        yield Mistake("out", as_half, "the table is read as fp16, not bf16")

    def flops(self, case: Case) -> int:
        return 0

    def traffic(self, case: Case) -> int:
        return case.sizes["tokens"] * (6 * case.sizes["hidden"] + 4)
