"""Windows over NCHW images in float64, and the problem that full convolutions share."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from academy.errors import AcademyError
from academy.problems.base import (
    Arguments,
    Array,
    BaselineCall,
    Buffer,
    Case,
    DeviceArguments,
    Expected,
    KernelProblem,
    Mistake,
    Scalar,
)
from academy.problems.baselines import import_torch, torch_baseline, torch_view
from academy.problems.values import as_float64, poisoned, signed, sum_tolerance

NO_BIAS = "bias is null"
#: Enough for a block of 1024 threads to walk through thousands of channels for a few outputs.
SPARE_INSTRUCTIONS = 20_000_000

Pair: TypeAlias = tuple[int, int]
Border: TypeAlias = Literal["constant", "edge"]


def output_size(size: int, window: int, stride: int, padding: int) -> int:
    if window > size + 2 * padding:
        raise AcademyError(f"A filter of {window} does not fit in {size} padded by {padding}.")
    return (size + 2 * padding - window) // stride + 1


def windows(
    images: Array, size: Pair, stride: Pair, padding: Pair, border: Border = "constant"
) -> Array:
    """A view whose axes are image, channel, output row, output column, tap row and tap column."""
    padded = np.pad(images, [(0, 0), (0, 0), *((p, p) for p in padding)], border)
    return sliding_window_view(padded, size, axis=(2, 3))[:, :, :: stride[0], :: stride[1]]


def square_windows(arguments: Arguments, weight: Array, border: Border = "constant") -> Array:
    """The windows of `input` where both axes have the same stride and padding."""
    images, stride, padding = as_float64(arguments, "input", "stride", "padding")
    *_, r, s = weight.shape
    return windows(images, (r, s), (int(stride),) * 2, (int(padding),) * 2, border)


def random_bias(case: Case, rng: np.random.Generator, channels: int) -> "Buffer | Scalar":
    return np.uint64(0) if case.variant == NO_BIAS else Buffer(signed(rng, channels))


def per_channel(arguments: Arguments, name: str) -> Array:
    """A bias, shaped to be added to images. 0 where it is null or not a parameter."""
    bias = arguments.get(name)
    return (bias.data if isinstance(bias, Buffer) else np.zeros(1)).reshape(-1, 1, 1)


def filter_tolerance(weight: Array, bias: Array) -> Array:
    """For each filter, on inputs from `signed`, which are about 1 in size."""
    filters = weight.reshape(len(weight), -1)
    norms = np.linalg.norm(filters, axis=1).reshape(-1, 1, 1)
    return np.asarray(sum_tolerance(filters.shape[1]) * (norms + np.abs(bias)))


def _convolve(patches: Array, weight: Array) -> Array:
    # An image at a time, because tensordot copies its windows.
    return np.stack([np.tensordot(weight, image, ([1, 2, 3], [0, 3, 4])) for image in patches])


class Convolution(KernelProblem):
    """Its cases have the sizes N, C, H, W, K, R, S, stride and padding, in that order."""

    has_bias: bool
    baseline_name = "cuDNN"
    spare_instructions = SPARE_INSTRUCTIONS

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        n, c, h, w, k, r, s, *_ = case.sizes.values()
        return {
            "input": Buffer(signed(rng, n, c, h, w)),
            "weight": Buffer(signed(rng, k, c, r, s)),
            **({"bias": random_bias(case, rng, k)} if self.has_bias else {}),
            "output": poisoned(n, k, *output_plane(case)),
            **{name: np.int32(size) for name, size in case.sizes.items()},
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        (weight,), bias = as_float64(arguments, "weight"), per_channel(arguments, "bias")
        output = _convolve(square_windows(arguments, weight), weight) + bias
        tolerance = np.broadcast_to(filter_tolerance(weight, bias), output.shape)
        return {"output": Expected(output, tolerance)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        (weight,), bias = as_float64(arguments, "weight"), per_channel(arguments, "bias")
        patches, (k, c, r, s) = square_windows(arguments, weight), weight.shape
        sums = _convolve(patches, weight)
        yield Mistake("output", sums, "the bias is left out")
        yield Mistake("output", sums + c * bias, "the bias is added once for each input channel")
        for wrong, what in [
            (weight[..., ::-1, ::-1], "the filter is flipped, as in a textbook convolution"),
            (weight.reshape(k, c, s, r).swapaxes(2, 3), "a filter's rows and columns are swapped"),
            (weight.reshape(c, k, r, s).swapaxes(0, 1), "`weight` is read as [C, K, R, S]"),
        ]:
            yield Mistake("output", _convolve(patches, wrong) + bias, what)
        clamped = _convolve(square_windows(arguments, weight, "edge"), weight)
        yield Mistake("output", clamped + bias, "the padding repeats the edge instead of being 0")
        filter_major = (sums + bias).swapaxes(0, 1).reshape(sums.shape)
        yield Mistake("output", filter_major, "`output` is stored as [K, N, P, Q]")

    def flops(self, case: Case) -> int:
        """Taps in the padding count, as is usual. No case has half of its taps there."""
        n, c, _, _, k, r, s, *_ = case.sizes.values()
        p, q = output_plane(case)
        return 2 * n * k * p * q * c * r * s

    def traffic(self, case: Case) -> int:
        n, c, h, w, k, r, s, *_ = case.sizes.values()
        p, q = output_plane(case)
        return 4 * (n * c * h * w + k * c * r * s + n * k * p * q)

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        """Without a bias, which PyTorch would add in a second kernel."""
        n, c, h, w, k, r, s, stride, padding = case.sizes.values()
        images = torch_view(arguments["input"], np.float32, n, c, h, w)
        weight = torch_view(arguments["weight"], np.float32, k, c, r, s)
        conv2d = import_torch().nn.functional.conv2d
        return torch_baseline(lambda: {"output": conv2d(images, weight, None, stride, padding)})


def output_plane(case: Case) -> Pair:
    _, _, h, w, _, r, s, stride, padding = case.sizes.values()
    return output_size(h, r, stride, padding), output_size(w, s, stride, padding)


def conv_case(*sizes: int, variant: str = "") -> Case:
    names = ("N", "C", "H", "W", "K", "R", "S", "stride", "padding")
    return Case(dict(zip(names, sizes, strict=True)), variant=variant)


#: What must not shrink with a small card's memory.
WINDOW_SIZES = ("R", "S", "stride", "padding")

#: The geometry that every kind of convolution must get right.
GEOMETRY_CASES = (
    conv_case(1, 1, 1, 1, 1, 1, 1, 1, 0),
    conv_case(1, 1, 3, 5, 1, 2, 3, 1, 0),
    conv_case(1, 2, 5, 6, 3, 3, 3, 1, 1),
    conv_case(2, 3, 9, 7, 5, 3, 2, 1, 1),
    conv_case(2, 3, 9, 7, 5, 3, 2, 1, 1),
    # Strides that leave rows and columns over, and one that steps over pixels.
    conv_case(2, 2, 12, 15, 3, 3, 3, 2, 1),
    conv_case(1, 3, 11, 14, 2, 1, 2, 3, 0),
    # Windows that are wholly in the padding, and a window that is the whole image.
    conv_case(1, 2, 17, 19, 2, 2, 2, 1, 3),
    conv_case(3, 2, 7, 5, 2, 7, 5, 1, 0),
    conv_case(1, 3, 23, 21, 4, 7, 7, 2, 3),
    # The largest filter that the exercises allow.
    conv_case(1, 1, 33, 31, 2, 15, 15, 4, 5),
    # More channels than shared memory holds the weights of, for three filters or more.
    conv_case(1, 4099, 1, 2, 3, 1, 1, 1, 0),
    # One size at a time past a block's 1024 threads.
    conv_case(1, 1, 2, 1031, 2, 2, 3, 1, 0),
    conv_case(1, 1, 1031, 2, 2, 3, 1, 1, 0),
    conv_case(1, 1, 2, 1, 1031, 1, 1, 1, 0),
    conv_case(1031, 1, 1, 2, 1, 1, 1, 1, 0),
)
