"""Cases, inputs, poison and tolerances that several problems share."""

import math

import numpy as np
from numpy.typing import DTypeLike

from academy.problems.base import EPSILON, Arguments, Array, Buffer, Case

_POISON = {
    "float64": 0x7FF8_0000_DEAD_DEAD,
    "float32": 0x7FC0_DEAD,
    "float16": 0x7EAD,
    "bfloat16": 0x7FDE,
    "float8_e4m3fn": 0xFF,
}


def matrix_cases(*shapes: tuple[int, int]) -> list[Case]:
    return [Case({"rows": rows, "cols": cols}) for rows, cols in shapes]


def signed(rng: np.random.Generator, *shape: int) -> Array:
    """Random floats of either sign, with magnitudes from 0.25 to 2.

    None is close to zero, so every term of a sum matters even in a case of one element.
    """
    values = np.asarray(rng.random(shape, dtype=np.float32))
    values -= np.float32(0.5)
    values *= np.float32(3.5)
    values += np.copysign(np.float32(0.25), values)
    return values


def poisoned(*shape: int, dtype: DTypeLike = np.float32) -> Buffer:
    """A pure output, full of a NaN that no arithmetic produces, or of an unlikely integer."""
    dtype = np.dtype(dtype)
    bits = _POISON.get(dtype.name, int.from_bytes(b"\xa5" * dtype.itemsize))
    return Buffer(np.full(shape, bits, dtype=f"u{dtype.itemsize}").view(dtype), "out")


def as_float64(arguments: Arguments, *names: str) -> list[Array]:
    values = [arguments[name] for name in names]
    return [np.asarray(v.data if isinstance(v, Buffer) else v, dtype=np.float64) for v in values]


def sum_tolerance(length: int) -> float:
    """How far an fp32 sum of signed terms may stray, as a share of the terms' 2-norm.

    The worst order, one term after another, errs by about 0.15 EPSILON sqrt(length). This is
    over 25 times that, and at length 4096 still a ninth of what fp16 or TF32 operands cost.
    """
    return EPSILON * (8 + 4 * math.sqrt(length))


def product_scale(a: Array, b: Array) -> Array:
    """About the 2-norm of the terms behind each element of `a @ b`, without a second product."""
    rows, columns = np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=0)
    return np.outer(rows / math.sqrt(a.shape[1]), columns)
