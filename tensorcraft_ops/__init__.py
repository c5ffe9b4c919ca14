"""TensorCraft's kernels on NumPy arrays, CuPy arrays and PyTorch tensors.

    import tensorcraft_ops as tc
    probabilities = tc.softmax(logits)

Each function is compiled the first time that it meets a type. It runs on the GPU if there is one,
and otherwise on the simulator; `backend="sim"` or `"gpu"` chooses.
"""

from tensorcraft_ops.operations import (
    gelu,
    gemm,
    layernorm,
    relu,
    rmsnorm,
    sigmoid,
    silu,
    softmax,
    transpose,
)

__all__ = [
    "gelu",
    "gemm",
    "layernorm",
    "relu",
    "rmsnorm",
    "sigmoid",
    "silu",
    "softmax",
    "transpose",
]
