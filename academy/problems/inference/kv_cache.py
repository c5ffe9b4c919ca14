"""RoPE on queries and keys, and the keys and values appended to a paged cache."""

from collections.abc import Iterator

import numpy as np
from ml_dtypes import bfloat16

from academy.inference.reference import rotate
from academy.inference.weights import rope_tables
from academy.problems.base import EPSILON, Arguments, Array, Buffer, Case, Expected, Mistake
from academy.problems.inference._parts import (
    BF16,
    Part,
    calling,
    cases_of,
    data_of,
    rounded_once,
    shuffled_tables,
    sizes_of,
)
from academy.problems.promises import multiple_of
from academy.problems.values import as_float64, poisoned, signed

_SIZES = "tokens heads kv_heads head_size page_size"
#: A small base, so that even the slowest pair has visibly turned after a few positions.
_THETA = 50.0
#: Two products of at most 2, and their sum.
_ROTATION_ERROR = 4 * EPSILON


class KvCache(Part):
    name = "kv-cache"
    signature = """namespace mini_inference {
void rope_and_append(const float* qkv, const int* positions, const float* cosines,
                     const float* sines, bf16* queries, PagedCache cache, int tokens, Heads heads,
                     cudaStream_t stream);
}"""
    wrapper = calling(
        "const float* qkv, const int* positions, const float* cosines, const float* sines, "
        f"{BF16}* queries, {BF16}* keys, {BF16}* values, const int* tables, int tokens, "
        "int heads, int kv_heads, int head_size, int page_size, int max_pages",
        "mini_inference::rope_and_append(qkv, positions, cosines, sines, queries,"
        " {keys, values, tables, page_size, max_pages}, tokens, {heads, kv_heads, head_size},"
        " stream);",
    )

    debug_cases = cases_of(_SIZES, (1, 1, 1, 32, 4), (5, 4, 2, 32, 3), (3, 9, 3, 64, 16))
    cases = (
        *debug_cases,
        *cases_of(_SIZES, (3, 9, 3, 64, 16), (7, 2, 2, 128, 1), (40, 6, 1, 64, 5)),
        # More pairs in a token than a block has threads, and many tokens.
        *cases_of(_SIZES, (2, 32, 8, 128, 16), (1031, 1, 1, 32, 16)),
    )
    budget_case = cases_of(_SIZES, (32, 8, 2, 64, 16))[0]
    full_cases = cases_of(_SIZES, (2048, 32, 8, 128, 16))
    fixed_sizes = ("heads", "kv_heads", "head_size", "page_size")
    bench_cases = full_cases
    promises = (multiple_of("head_size", 2),)

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        tokens, heads, kv_heads, size, page_size = case.sizes.values()
        # Up to three sequences, each of which goes on from a length of its own.
        runs = np.array_split(np.arange(tokens), min(tokens, 3))
        spans = [rng.integers(page_size + 1, 4 * page_size + 2) + np.arange(len(r)) for r in runs]
        tables, pages = shuffled_tables(rng, np.array([s[-1] // page_size + 1 for s in spans]))
        positions = np.concatenate(spans).astype(np.int32)
        cosines, sines = rope_tables(int(positions.max()) + 1, size, _THETA)
        keys, values = signed(rng, 2, pages, kv_heads, page_size, size).astype(bfloat16)
        return {
            "qkv": Buffer(signed(rng, tokens, heads + 2 * kv_heads, size)),
            "positions": Buffer(positions),
            "cosines": Buffer(cosines),
            "sines": Buffer(sines),
            "queries": poisoned(tokens, heads, size, dtype=bfloat16),
            "keys": Buffer(keys, "inout"),
            "values": Buffer(values, "inout"),
            "tables": Buffer(np.repeat(tables, [len(run) for run in runs], axis=0)),
            **sizes_of(case),
            "max_pages": np.int32(tables.shape[1]),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        (q, k, v), turn = _heads(arguments), _turn(arguments)
        return {
            "queries": rounded_once(rotate(q, *turn), _ROTATION_ERROR),
            "keys": _appended(arguments, "keys", rotate(k, *turn)),
            "values": _appended(arguments, "values", v),
        }

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        (q, k, v), (cosines, sines) = _heads(arguments), _turn(arguments)
        yield Mistake("queries", rotate(q, cosines, -sines), "pairs turn the wrong way")
        order = np.arange(q.shape[-1]).reshape(-1, 2).T.ravel()
        neighbours = rotate(q[..., order], cosines, sines)[..., np.argsort(order)]
        yield Mistake("queries", neighbours, "neighbours are paired, not i and i + size / 2")
        by_index = (table[: len(q)] for table in as_float64(arguments, "cosines", "sines"))
        if len(data_of(arguments["cosines"])) >= len(q):
            what = "token t turns as position t would, not positions[t]"
            yield Mistake("queries", rotate(q, *by_index), what)
        yield Mistake("keys", _appended(arguments, "keys", k).value, "the keys are not rotated")
        (keys,) = as_float64(arguments, "keys")
        pages, kv_heads, page_size, size = keys.shape
        misread = Buffer(keys.reshape(pages, page_size, kv_heads, size).swapaxes(1, 2))
        by_slot = _appended({**arguments, "keys": misread}, "keys", rotate(k, cosines, sines)).value
        what = "a page is taken as [page_size, kv_count, size]: the head comes before the slot"
        yield Mistake("keys", by_slot.swapaxes(1, 2).reshape(keys.shape), what)
        turned = _appended(arguments, "values", rotate(v, cosines, sines))
        yield Mistake("values", turned.value, "the values are rotated too")

    def flops(self, case: Case) -> int:
        tokens, heads, kv_heads, size, _ = case.sizes.values()
        return 3 * tokens * (heads + kv_heads) * size

    def traffic(self, case: Case) -> int:
        tokens, heads, kv_heads, size, _ = case.sizes.values()
        return tokens * size * (6 * (heads + 2 * kv_heads) + 4)


def _heads(arguments: Arguments) -> list[Array]:
    qkv, heads, kv_heads = as_float64(arguments, "qkv", "heads", "kv_heads")
    return np.split(qkv, [int(heads), int(heads + kv_heads)], axis=1)


def _turn(arguments: Arguments) -> list[Array]:
    positions = data_of(arguments["positions"])
    return [table[positions] for table in as_float64(arguments, "cosines", "sines")]


def _appended(arguments: Arguments, name: str, rows: Array) -> Expected:
    """The cache with `rows` in their slots. Every other slot must be exactly as it was."""
    (cache,), tolerance = as_float64(arguments, name), np.zeros(data_of(arguments[name]).shape)
    entries, slots = np.divmod(data_of(arguments["positions"]), cache.shape[2])
    pages = data_of(arguments["tables"])[np.arange(len(rows)), entries]
    cache[pages, :, slots] = rows
    tolerance[pages, :, slots] = rounded_once(rows, _ROTATION_ERROR).tolerance
    return Expected(cache, tolerance)
