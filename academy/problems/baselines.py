"""Libraries' views of a call's device memory, for `KernelProblem.baseline`. These need a GPU."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from academy.backends.pytorch import import_torch as import_torch
from academy.problems.base import BaselineCall, Scalar


def cupy_view(address: "int | Scalar", dtype: DTypeLike, *shape: int) -> Any:
    import cupy

    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = cupy.cuda.UnownedMemory(int(address), size, owner=None)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))


def torch_view(address: "int | Scalar", dtype: DTypeLike, *shape: int) -> Any:
    torch, dtype = import_torch(), np.dtype(dtype)
    # As bytes, because the array interface has no name for bfloat16 or the 8-bit floats.
    raw = cupy_view(address, np.uint8, math.prod(shape) * dtype.itemsize)
    return torch.as_tensor(raw, device="cuda").view(getattr(torch, dtype.name)).view(shape)


def torch_baseline(compute: Callable[[], Mapping[str, Any]]) -> BaselineCall:
    """`compute` returns contiguous tensors by output name, so that no copy has to be timed."""
    import cupy

    torch = import_torch()
    stream = torch.cuda.ExternalStream(cupy.cuda.get_current_stream().ptr)
    alive: dict[str, Any] = {}

    def call() -> dict[str, int]:
        alive.clear()
        with torch.cuda.stream(stream), torch.inference_mode():
            alive.update(compute())
        return {name: tensor.data_ptr() for name, tensor in alive.items()}

    return call
