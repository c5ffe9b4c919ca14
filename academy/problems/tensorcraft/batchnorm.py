"""Batch normalisation for inference on an NCHW tensor, with an optional ReLU."""

import math
from collections.abc import Iterator
from types import MappingProxyType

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
from academy.problems.promises import at_least
from academy.problems.values import as_float64, poisoned, signed

_PER_CHANNEL = ("gamma", "beta", "running_mean", "running_var")
_DEAD = "a channel without variance"
_STRADDLING = "a vector of four runs into the next plane, but keeps its first channel"


def _case(*shape: int, eps: float = 1e-5, relu: bool = True, variant: str = "") -> Case:
    return Case(dict(zip("nchw", shape, strict=True)), {"eps": eps, "fuse_relu": relu}, variant)


def _channels(x: Array) -> Array:
    return np.arange(x.shape[1])[:, None, None]


def _normalized(arguments: Arguments, channel: Array, eps: Array) -> Array:
    """The result before the ReLU, where `channel` says whose statistics each element gets."""
    x, *per_channel = as_float64(arguments, "input", *_PER_CHANNEL)
    gamma, beta, mean, variance = (values[channel] for values in per_channel)
    return np.asarray((x - mean) * (gamma / np.sqrt(variance + eps)) + beta)


class Batchnorm(KernelProblem):
    name = "batchnorm"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void launch_batchnorm(const T* input, const T* gamma, const T* beta,
                      const float* running_mean, const float* running_var,
                      T* output, int N, int C, int H, int W, float eps = 1e-5f,
                      bool fuse_relu = false, cudaStream_t stream = 0);
}"""
    wrapper = forwarding_wrapper(
        "tensorcraft::kernels::launch_batchnorm<float>",
        *["const float*"] * 5,
        *("float*", "int", "int", "int", "int", "float", "bool"),
    )

    debug_cases = (_case(1, 1, 1, 1, relu=False), _case(2, 3, 2, 5), _case(3, 5, 7, 7))
    cases = (
        *debug_cases,
        _case(2, 3, 2, 5, relu=False),
        _case(2, 3, 4, 2, eps=0.5, relu=False),
        _case(2, 4, 3, 3, variant=_DEAD, relu=False),
        # Planes smaller than a vector, and each size in turn past a block's 1024 threads.
        _case(4, 3, 1, 1),
        _case(2, 1031, 2, 5),
        _case(1031, 2, 3, 3, relu=False),
        _case(1, 2, 1031, 3),
        _case(2, 2, 2, 1031, relu=False),
        _case(4, 6, 7, 7),
        _case(2, 5, 32, 32, relu=False),
        # More planes than a grid can have along y, and more elements than a fixed grid has threads.
        _case(260, 253, 4, 4),
    )
    budget_case = _case(2, 8, 32, 32)
    full_cases = (_case(64, 256, 56, 56), _case(67, 1031, 7, 7, relu=False))
    fixed_sizes = ("h", "w")
    bench_cases = (full_cases[0], _case(256, 2048, 7, 7))
    promises = (at_least("eps", 0),)
    defaults = MappingProxyType({"eps": 1e-5, "fuse_relu": False})

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        shape, channels = tuple(case.sizes.values()), case.sizes["c"]
        variance = np.abs(signed(rng, channels))
        if case.variant == _DEAD:
            variance[1] = 0
        return {
            "input": Buffer(signed(rng, *shape)),
            **{name: Buffer(signed(rng, channels)) for name in _PER_CHANNEL[:3]},
            "running_var": Buffer(variance),
            "output": poisoned(*shape),
            **{name: np.int32(size) for name, size in case.sizes.items()},
            "eps": np.float32(case.scalars["eps"]),
            "fuse_relu": np.uint8(case.scalars["fuse_relu"]),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        x, gamma, beta, mean, variance, eps = as_float64(arguments, "input", *_PER_CHANNEL, "eps")
        y = _normalized(arguments, _channels(x), eps)
        # A few roundings of the largest term, whether or not the mean is folded into beta.
        largest = (np.abs(x).max() + np.abs(mean)) * np.abs(gamma) / np.sqrt(variance + eps)
        tolerance = 8 * EPSILON * (largest + np.abs(beta))[_channels(x)]
        return {"output": Expected(np.maximum(y, 0) if arguments["fuse_relu"] else y, tolerance)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        x, eps = as_float64(arguments, "input", "eps")
        flat, channels = np.arange(x.size).reshape(x.shape), _channels(x)
        floor = 0 if arguments["fuse_relu"] else -np.inf
        right = _normalized(arguments, channels, eps)
        yield Mistake("output", right, "`fuse_relu` is ignored")
        yield Mistake("output", np.maximum(right, 0), "the ReLU is applied without `fuse_relu`")
        for channel, used_eps, what in [
            (flat % x.shape[1], eps, "the channel is `index % C`, as it would be in NHWC"),
            (flat // x[0].size % x.shape[1], eps, "the image's number is taken for the channel"),
            (flat // 4 * 4 // x[0, 0].size % x.shape[1], eps, _STRADDLING),
            (channels, np.array(1e-5), "the argument `eps` is ignored"),
        ]:
            value = np.maximum(_normalized(arguments, channel, used_eps), floor)
            yield Mistake("output", value, what)

    def flops(self, case: Case) -> int:
        return 2 * math.prod(case.sizes.values())

    def traffic(self, case: Case) -> int:
        return 8 * math.prod(case.sizes.values()) + 16 * case.sizes["c"]
