"""Rotary position embeddings: filling the cache, and rotating queries or keys in place."""

import math
from collections.abc import Iterator

import numpy as np

from academy.problems.base import (
    EPSILON,
    Arguments,
    Array,
    Buffer,
    Case,
    Expected,
    KernelProblem,
    Mistake,
    forwarding_wrapper,
)
from academy.problems.promises import Promise, at_least, multiple_of
from academy.problems.values import as_float64, poisoned, signed

# The rotation gets a cache of the grader's, so that each function fails only for its own faults.
_DRIVER = """
static void academy_drive(float* academy_x, const float* academy_cos, const float* academy_sin,
                          float* academy_new_cos, float* academy_new_sin, int academy_batch,
                          int academy_length, int academy_heads, int academy_width,
                          int academy_start, float academy_base, cudaStream_t academy_s) {
    tensorcraft::kernels::precompute_rope_cache(academy_new_cos, academy_new_sin,
        academy_start + academy_length, academy_width, academy_base, academy_s);
    tensorcraft::kernels::launch_rope(academy_x, academy_cos, academy_sin, academy_batch,
        academy_length, academy_heads, academy_width, academy_start, academy_s);
}
"""
_SIZES = ("batch_size", "seq_len", "num_heads", "head_dim")


def _case(*sizes: int, start_pos: int = 0, base: float = 10_000) -> Case:
    return Case(dict(zip(_SIZES, sizes, strict=True)), {"start_pos": start_pos, "base": base})


def _frequencies(arguments: Arguments) -> Array:
    base, head_dim = as_float64(arguments, "base", "head_dim")
    return np.asarray(base ** (-2 * np.arange(int(head_dim) // 2) / head_dim))


def _turns(arguments: Arguments) -> Array:
    """The given cache as complex numbers, with an axis for the heads."""
    cos, sin = as_float64(arguments, "given_cos", "given_sin")
    return np.asarray((cos + 1j * sin)[:, None])


def _rotated(x: Array, turns: Array) -> Array:
    real, imaginary = np.split(x, 2, axis=-1)
    turned = (real + 1j * imaginary) * turns
    return np.concatenate([turned.real, turned.imag], axis=-1)


class Rope(KernelProblem):
    name = "rope"
    signature = """namespace tensorcraft::kernels {
void precompute_rope_cache(float* cos_cache, float* sin_cache, int max_seq_len, int head_dim,
                           float base = 10000.0f, cudaStream_t stream = 0);
template <typename T>
void launch_rope(T* x, const float* cos_cache, const float* sin_cache, int batch_size, int seq_len,
                 int num_heads, int head_dim, int start_pos = 0, cudaStream_t stream = 0);
}"""
    wrapper = _DRIVER + forwarding_wrapper(
        "academy_drive", "float*", *["const float*"] * 2, *["float*"] * 2, *["int"] * 5, "float"
    )

    cases = (
        _case(1, 1, 1, 2),
        _case(1, 2, 1, 4),
        _case(1, 3, 2, 6, start_pos=2),
        _case(2, 3, 5, 8, base=500),
        _case(3, 5, 2, 12, start_pos=7),
        _case(3, 5, 2, 12, start_pos=7, base=1e6),
        _case(2, 7, 3, 80),
        _case(5, 1, 9, 128, start_pos=40),
        # One size at a time past a block's 1024 threads, and tokens past gridDim.y.
        _case(1031, 1, 1, 4, start_pos=1),
        _case(1, 1031, 1, 8, start_pos=1500),
        _case(1, 2, 1031, 2),
        _case(1, 2, 1, 2062),
        _case(1, 66_001, 1, 2),
        # More pairs than 1,024 blocks of 256 have threads.
        _case(2, 33, 32, 256),
    )
    debug_cases = (_case(1, 1, 1, 2), _case(2, 3, 2, 6, start_pos=2), _case(1, 3, 3, 16))
    budget_case = _case(2, 16, 8, 128)
    full_cases = (_case(2, 2048, 32, 128), _case(3, 1031, 9, 70, start_pos=517, base=1e5))
    fixed_sizes = ("head_dim",)
    bench_cases = (_case(4, 2048, 32, 128), _case(8, 2048, 9, 64))
    promises = (
        multiple_of("head_dim", 2),
        at_least("start_pos", 0),
        Promise("base is positive", lambda base: base > 0),
    )

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        start_pos = int(case.scalars["start_pos"])
        cache = (start_pos + case.sizes["seq_len"], case.sizes["head_dim"] // 2)
        angles = rng.uniform(-math.pi, math.pi, cache).astype(np.float32)
        return {
            "x": Buffer(signed(rng, *case.sizes.values()), "inout"),
            "given_cos": Buffer(np.cos(angles)),
            "given_sin": Buffer(np.sin(angles)),
            "cos_cache": poisoned(*cache),
            "sin_cache": poisoned(*cache),
            **{name: np.int32(size) for name, size in case.sizes.items()},
            "start_pos": np.int32(start_pos),
            "base": np.float32(case.scalars["base"]),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        x, start_pos = as_float64(arguments, "x", "start_pos")
        turns, frequencies = _turns(arguments), _frequencies(arguments)
        angles = np.outer(np.arange(len(turns)), frequencies)
        # fp32 is allowed: it rounds the angle, and a power magnifies the rounding of its exponent.
        drift = EPSILON * (4 + angles * (8 - 2 * np.log(frequencies)))
        return {
            "cos_cache": Expected(np.cos(angles), drift),
            "sin_cache": Expected(np.sin(angles), drift),
            # Two products and a sum, of values up to 2.
            "x": Expected(_rotated(x, turns[int(start_pos) :]), np.asarray(8 * EPSILON)),
        }

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        x, start_pos = as_float64(arguments, "x", "start_pos")
        every_turn, frequencies = _turns(arguments), _frequencies(arguments)
        turns = every_turn[int(start_pos) :]
        yield Mistake("x", _rotated(x, every_turn[: len(turns)]), "start_pos is ignored")
        yield Mistake("x", _rotated(x, turns.conj()), "the rotation goes the wrong way round")
        neighbours = (x.view(np.complex128) * turns).view(np.float64)
        yield Mistake("x", neighbours, "feature 2i turns with 2i + 1, not i with i + head_dim / 2")
        first = np.split(_rotated(x, turns), 2, axis=-1)[0]
        second = first * turns.imag + np.split(x, 2, axis=-1)[1] * turns.real
        overwritten = "the second half is computed from the first half's new values"
        yield Mistake("x", np.concatenate([first, second], axis=-1), overwritten)
        for wrong, what in [
            (np.sqrt(frequencies), "the exponent is -i / head_dim, not -2i / head_dim"),
            (np.ones_like(frequencies), "the exponent is an integer division, which gives 0"),
        ]:
            yield Mistake("cos_cache", np.cos(np.outer(np.arange(len(every_turn)), wrong)), what)

    def flops(self, case: Case) -> int:
        return 3 * math.prod(case.sizes.values())

    def traffic(self, case: Case) -> int:
        seq_len, head_dim = case.sizes["seq_len"], case.sizes["head_dim"]
        cache_rows = 2 * seq_len + int(case.scalars["start_pos"])
        return 4 * (2 * math.prod(case.sizes.values()) + cache_rows * head_dim)
