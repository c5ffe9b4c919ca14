"""Arrays that a wrapper passes from a few elements in, as a slice such as `x[1:]` would be."""

import numpy as np

from academy.problems.base import Array, Buffer, Expected

EXACT = np.zeros(())


def misalignments(pointers: int) -> list[tuple[int, ...]]:
    """Offsets that put each pointer alone one and two elements off a vector, and then all alike."""
    alone = [
        tuple(offset * (pointer == chosen) for pointer in range(pointers))
        for chosen in range(pointers)
        for offset in (1, 2)
    ]
    return [*alone, (3,) * pointers]


def padded(buffer: Buffer, offset: float) -> Buffer:
    """The zeros in front show whether an answer rounds its pointer down to a boundary."""
    partly_written = offset and buffer.role == "out"
    return Buffer(_after_zeros(buffer.data, offset), "inout" if partly_written else buffer.role)


def expected_after(offset: float, value: Array, tolerance: Array = EXACT) -> Expected:
    shifted = _after_zeros(tolerance, offset) if tolerance.ndim else tolerance
    return Expected(_after_zeros(value, offset), shifted)


def _after_zeros(values: Array, count: float) -> Array:
    return np.concatenate([np.zeros(int(count), values.dtype), values]) if count else values
