"""Attention of single queries over a paged cache, with grouped heads."""

import math
from collections.abc import Callable, Iterator
from types import MappingProxyType

import numpy as np
from ml_dtypes import bfloat16

from academy.inference.reference import softmax
from academy.problems.base import Arguments, Array, Buffer, Case, Expected, Mistake
from academy.problems.inference._parts import (
    BF16,
    BF16_ROUNDING,
    Part,
    calling,
    cases_of,
    data_of,
    rounded_once,
    shuffled_tables,
)
from academy.problems.promises import Promise, one_of
from academy.problems.values import as_float64, poisoned, signed
from academy.problems.work import Metric, Work, ratio

_SIZES = "queries heads kv_heads head_dim page_size longest"
_LARGE, _CRAMPED, _NO_ROOM = "large scores", "a small workspace", "a workspace of one float"
_NEGATIVE, _FULL = "scores far below zero", "a full table"


def _cache_passes(work: Work) -> float:
    """At the budget's case, whose one query has the longest context."""
    needed = 4 * math.prod(work.sizes[name] for name in ("kv_heads", "head_dim", "longest"))
    return ratio(work.loaded("K_cache", "V_cache"), needed)


def _blocks(work: Work) -> float:
    readers = (each for each in work.launches if any(a.name == "K_cache" for a in each.arrays))
    return max((math.prod(launch.grid) for launch in readers), default=0)


class PagedAttention(Part):
    name = "paged-attention"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void launch_paged_attention(const T* Q, const T* K_cache, const T* V_cache, const int* block_tables,
                            const int* context_lens, T* O, int num_queries, int num_heads,
                            int num_kv_heads, int head_dim, int page_size, int max_pages,
                            float scale, cudaStream_t stream, float* workspace,
                            std::size_t workspace_floats);
}"""
    wrapper = "#include <cuda_bf16.h>\n" + calling(
        f"const {BF16}* q, const {BF16}* k, const {BF16}* v, const int* tables, "
        f"const int* lengths, {BF16}* out, int queries, int heads, int kv_heads, "
        "int head_dim, int page_size, int max_pages, float scale, float* workspace, int floats",
        f"tensorcraft::kernels::launch_paged_attention<{BF16}>(q, k, v, tables, lengths, out,"
        " queries, heads, kv_heads, head_dim, page_size, max_pages, scale, stream, workspace,"
        " floats);",
    )
    metrics = MappingProxyType(
        {
            "cache_passes": Metric("Passes over the cache", _cache_passes),
            "cache_blocks": Metric("Blocks that share the reading of the cache", _blocks),
        }
    )

    debug_cases = cases_of(
        _SIZES, (1, 1, 1, 32, 4, 1), (2, 4, 2, 32, 4, 11), (1, 3, 1, 64, 16, 150)
    )
    cases = (
        *debug_cases,
        *cases_of(_SIZES, (3, 9, 3, 64, 16, 70), (3, 9, 3, 64, 16, 70), (2, 2, 2, 128, 5, 97)),
        # Groups of 8 and more at each head size, and pages of one token and of more than a tile.
        *cases_of(_SIZES, (2, 8, 1, 64, 1, 33), (1, 14, 2, 128, 48, 100), (1, 32, 1, 32, 16, 64)),
        # Many queries, as in a prompt; and more tiles than splits, beside a context of one token.
        *cases_of(_SIZES, (261, 2, 1, 32, 4, 6), (2, 2, 1, 64, 16, 2100)),
        *cases_of(_SIZES, (2, 2, 1, 128, 16, 530), (1, 3, 1, 32, 7, 600)),
        *cases_of(_SIZES, (1, 32, 1, 128, 16, 34)),  # The most that a block may have to hold.
        *cases_of(_SIZES, (2, 4, 2, 64, 16, 300), variant=_LARGE),
        *cases_of(_SIZES, (2, 2, 1, 64, 16, 300), variant=_NEGATIVE),
        # No power of two divides this table's room, so rounding down a split's share loses tokens.
        *cases_of(_SIZES, (1, 2, 1, 32, 7, 553), variant=_FULL),
        *cases_of(_SIZES, (3, 4, 2, 32, 16, 700), variant=_CRAMPED),
        *cases_of(_SIZES, (1, 4, 2, 32, 16, 1100), variant=_NO_ROOM),
    )
    budget_case = cases_of(_SIZES, (1, 8, 2, 64, 16, 2048))[0]
    full_cases = cases_of(_SIZES, (4, 32, 8, 128, 16, 4096), (515, 9, 3, 64, 16, 130))
    fixed_sizes = ("heads", "kv_heads", "head_dim", "page_size")
    bench_cases = full_cases[:1]
    promises = (
        one_of("head_dim", 32, 64, 128),
        Promise(
            "heads is 1 to 32 times kv_heads",
            lambda heads, kv_heads: heads % kv_heads == 0 and heads <= 32 * kv_heads,
        ),
    )

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        queries, heads, kv_heads, size, page_size, longest = case.sizes.values()
        lengths = _lengths(case)
        tables, pages = shuffled_tables(rng, -(-lengths // page_size))
        if case.variant == _FULL:
            tables = tables[:, :-1].copy()
        q = (signed(rng, queries, heads, size) * (60 if case.variant == _LARGE else 1)).astype(
            bfloat16
        )
        keys, values = np.full((2, pages, kv_heads, page_size, size), np.nan, bfloat16)
        for query, (table, length) in enumerate(zip(tables, lengths, strict=True)):
            k, v = signed(rng, 2, length, kv_heads, size)
            # In a long context a token at either end would weigh too little to be missed. So each
            # is made to resemble a query, until it takes a good share of that query's attention.
            alike = q[query, :: heads // kv_heads].astype(np.float32)
            k[[0, -1]] = alike * math.log(1 + length) / (np.abs(alike).mean() * math.sqrt(size))
            entries, slots = np.divmod(np.arange(length), page_size)
            keys[table[entries], :, slots], values[table[entries], :, slots] = k, v
        if case.variant == _NEGATIVE:
            # Every score falls by 128, where exp() gives 0 unless the top score is taken off first.
            q[..., 0], keys[..., 0] = 32, -32
        split = queries * heads * (size + 2)
        floats = {_CRAMPED: 2 * split + 5, _NO_ROOM: 1}.get(case.variant, 32 * split)
        sizes = {"num_queries": queries, "num_heads": heads, "num_kv_heads": kv_heads}
        sizes |= {"head_dim": size, "page_size": page_size, "max_pages": tables.shape[1]}
        return {
            "Q": Buffer(q),
            "K_cache": Buffer(keys),
            "V_cache": Buffer(values),
            "block_tables": Buffer(tables),
            "context_lens": Buffer(lengths),
            "O": poisoned(queries, heads, size, dtype=bfloat16),
            **{name: np.int32(value) for name, value in sizes.items()},
            "scale": np.float32((1.25 if longest % 2 else 1) / math.sqrt(size)),
            "workspace": Buffer(poisoned(floats).data, "inout"),
            "workspace_floats": np.int32(floats),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        # Values are at most 2. This lets weights be rounded to bf16, for tensor cores, at worst
        # half of them the same way.
        return {"O": rounded_once(_attention(arguments), BF16_ROUNDING)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        kv_heads = data_of(arguments["K_cache"]).shape[1]
        in_turns = _attention(arguments, kv_head_of=lambda heads: heads % kv_heads)
        yield Mistake("O", in_turns, "head h uses cache head h % num_kv_heads, not h / group")
        unscaled = _attention({**arguments, "scale": np.float32(1)})
        yield Mistake("O", unscaled, "`scale` is ignored")
        shorter = Buffer(np.maximum(data_of(arguments["context_lens"]) - 1, 1))
        without_last = _attention({**arguments, "context_lens": shorter})
        yield Mistake("O", without_last, "the last token of each context is left out")

    def flops(self, case: Case) -> int:
        return 4 * int(_lengths(case).sum()) * case.sizes["heads"] * case.sizes["head_dim"]

    def traffic(self, case: Case) -> int:
        queries, heads, kv_heads, size, _, _ = case.sizes.values()
        return 4 * size * (int(_lengths(case).sum()) * kv_heads + queries * heads)


def _lengths(case: Case) -> Array:
    """From the longest down to 1."""
    return np.linspace(case.sizes["longest"], 1, case.sizes["queries"]).astype(np.int32)


def _attention(arguments: Arguments, kv_head_of: Callable[[Array], Array] | None = None) -> Array:
    q, scale = as_float64(arguments, "Q", "scale")
    keys, values, tables, lengths = (
        data_of(arguments[name]) for name in ("K_cache", "V_cache", "block_tables", "context_lens")
    )
    heads, (_, kv_heads, page_size, _) = np.arange(q.shape[1]), keys.shape
    sources = kv_head_of(heads) if kv_head_of else heads // (len(heads) // kv_heads)
    out = np.empty_like(q)
    for query, (table, length) in enumerate(zip(tables, lengths, strict=True)):
        entries, slots = np.divmod(np.arange(length), page_size)
        for source in range(kv_heads):
            k, v = (c[table[entries], source, slots].astype(np.float64) for c in (keys, values))
            out[query, sources == source] = softmax(scale * q[query, sources == source] @ k.T) @ v
    return out
