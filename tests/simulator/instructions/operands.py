"""The values that instructions are run over, as raw bits.

Changing anything here changes the inputs, so the families must then be recorded again.
"""

import functools
import itertools
import random
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]

WARP = 32
MANTISSA = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}
_RANDOM_CASES = 96
_MOST_COMBINATIONS = 1024

# Ties, limits and underflows of every narrower type that a value may be converted to.
_FLOAT_LANDMARKS = (
    *(0.25, 0.5, 2.5, 3.5, 127.5, 128.5, 255.5, 32767.5, 65504, 65520, 65535.5, 2**31 - 0.5),
    *(2.0**e for e in (-150, -149, -134, -133, -127, -25, -24, -14, 7, 23, 31, 32, 52, 63, 64)),
    *(1 + odd * 2.0**-e for e in (8, 11, 24) for odd in (1, 3)),
    *(1.5 * 2.0**-24, 2.0**-126 - 2.0**-150, 2.0**128 - 2.0**103, 2.0**128 - 2.0**119),
)
_INTEGER_LANDMARKS = (
    *(2**e + step for e in (7, 8, 11, 15, 16, 24, 31, 32, 53) for step in (-1, 0, 1, 3)),
    *(65519, 65520, 2**62 + 2**38, 2**62 + 2**38 + 1),
)

# 32-bit operands with a meaning of their own.
_CHOICES: dict[str, Sequence[int]] = {
    "pred": (0, 1),
    "count": (0, 1, 4, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 257, 2**31, 2**32 - 1),
    "field": (0, 1, 4, 8, 15, 16, 24, 31, 32, 33, 48, 63, 64, 65, 255),
    "position": range(WARP),
    "offset": [n % 2**32 for n in (0, 1, 2, 3, 8, 17, 32, -1, -2, -3, -8, -17, -32)],
}
# f32 operands for which sin and cos have a stated error.
_ANGLES = {"angle": 2 * np.pi, "wide_angle": 100 * np.pi}


def width(kind: str) -> int:
    if kind in _CHOICES or kind in _ANGLES or kind.endswith(("x2", "x4")):
        return 32
    return int(kind.lstrip("bfsut"))


def encode(kind: str, value: float) -> int:
    """The bits of a value of a scalar type; bf16 is cut short from f32."""
    if kind == "bf16":
        return encode("f32", value) >> 16
    if kind[0] in "bsu":
        return int(value) % (1 << width(kind))
    size = width(kind) // 8
    with np.errstate(over="ignore"):
        return int(np.array(value).astype(f"f{size}").view(f"u{size}"))


def table(rows: Iterable[Sequence[int]]) -> Bits:
    """One row for each thread, repeated from the top to fill the last warp."""
    array = np.array(list(rows), dtype=np.uint64)
    return np.resize(array, (-(-len(array) // WARP) * WARP, array.shape[1]))


def _float_edges(kind: str, thorough: bool) -> list[int]:
    sign, normal, one = 1 << width(kind) - 1, 1 << MANTISSA[kind], encode(kind, 1)
    infinity = sign - normal
    half_ulp = encode(kind, 0.5 / normal)
    values = [0, 1, normal - 1, normal, half_ulp, one - 1, one, one + 1, infinity - 1, infinity]
    values += [encode(kind, x) for x in (1 / 3, 0.5, 1.5, 3)]
    if thorough:
        landmarks = [encode(kind, x) for x in _FLOAT_LANDMARKS]
        values += [x + step for x in landmarks if 0 < x < infinity for step in (-1, 0, 1)]
    nans = [infinity | normal >> 1, infinity | 5, sign | infinity | normal >> 1 | 9]
    return values + [sign | x for x in values] + nans


def _integer_edges(bits: int, thorough: bool) -> list[int]:
    top, middle = 1 << bits - 1, 1 << bits // 2
    values = [0, 1, 2, 7, middle - 1, middle, top - 1, top, 2 * top // 3, 0x800000, 0x12345678]
    if thorough:
        values += _INTEGER_LANDMARKS
    return [sign * x % (2 * top) for x in values for sign in (1, -1)]


def _edges(kind: str, thorough: bool) -> Sequence[int]:
    if kind in _CHOICES:
        return _CHOICES[kind]
    if kind in _ANGLES:
        specials = [0, 1, 2**31, 2**31 + 1, 0x7F800000, 0xFF800000, 0x7FC00000]
        return specials + [encode("f32", _ANGLES[kind] * n / 16) for n in range(-15, 16)]
    if kind.endswith("x2"):
        low = _edges(kind[:-2], thorough)
        return [a | b << 16 for a, b in zip(low, reversed(low), strict=True)]
    if kind in MANTISSA:
        return list(dict.fromkeys(_float_edges(kind, thorough)))
    return list(dict.fromkeys(_integer_edges(width(kind), thorough)))


def _draw(kind: str, rng: random.Random) -> int:
    if kind in _CHOICES:
        return rng.choice(_CHOICES[kind])
    if kind in _ANGLES:
        return encode("f32", rng.uniform(-1, 1) * _ANGLES[kind])
    if kind.endswith("x2"):
        return _draw(kind[:-2], rng) | _draw(kind[:-2], rng) << 16
    if kind in MANTISSA and rng.random() < 0.75:
        return encode(kind, rng.uniform(-8, 8))
    return rng.getrandbits(width(kind))


@functools.cache
def cases(*kinds: str) -> Bits:
    """Every combination of edge values, or a sample where there are too many; then random ones."""
    rng = random.Random(0)
    edges = [_edges(kind, thorough=len(kinds) == 1) for kind in kinds]
    rows: list[Sequence[int]]
    if np.prod([len(values) for values in edges]) <= _MOST_COMBINATIONS:
        rows = list(itertools.product(*edges))
    else:
        rows = [[rng.choice(values) for values in edges] for _ in range(_MOST_COMBINATIONS)]
    rows += [[_draw(kind, rng) for kind in kinds] for _ in range(_RANDOM_CASES)]
    return table(rows)
