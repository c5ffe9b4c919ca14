"""Laying an image's windows out as a matrix, and summing such a matrix back into an image."""

from collections.abc import Iterator

import numpy as np

from academy.problems.base import (
    Arguments,
    Array,
    Buffer,
    Case,
    Expected,
    KernelProblem,
    Mistake,
)
from academy.problems.promises import Promise, at_most
from academy.problems.tensorcraft._convolution import Border, output_size, windows
from academy.problems.values import as_float64, poisoned, signed, sum_tolerance

_SIZES = ("N", "C", "H", "W", "R", "S", "stride_h", "stride_w", "pad_h", "pad_w")


def _case(*sizes: int) -> Case:
    return Case(dict(zip(_SIZES, sizes, strict=True)))


def _matrix_shape(case: Case) -> tuple[int, int, int]:
    n, c, h, w, r, s, stride_h, stride_w, pad_h, pad_w = case.sizes.values()
    return n, c * r * s, output_size(h, r, stride_h, pad_h) * output_size(w, s, stride_w, pad_w)


def _unfold(arguments: Arguments, images: Array, border: Border = "constant") -> Array:
    r, s, stride_h, stride_w, pad_h, pad_w = map(int, as_float64(arguments, *_SIZES[4:]))
    patches = windows(images, (r, s), (stride_h, stride_w), (pad_h, pad_w), border)
    n, c, p, q, *_ = patches.shape
    return patches.transpose(0, 1, 4, 5, 2, 3).reshape(n, c * r * s, p * q)


def _fold(arguments: Arguments, *matrices: Array) -> list[Array]:
    """Unfolding an image of pixel numbers tells where each element belongs. The padding is 0."""
    (images,) = as_float64(arguments, "input")
    homes = _unfold(arguments, np.arange(1, images.size + 1).reshape(images.shape)).ravel()
    sums = (np.bincount(homes, matrix.ravel(), images.size + 1) for matrix in matrices)
    return [each[1:].reshape(images.shape) for each in sums]


class Im2col(KernelProblem):
    """col2im gets a random matrix: in one from im2col, all of a pixel's terms would be equal."""

    name = "im2col"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void launch_im2col(const T* input, T* col, int N, int C, int H, int W, int R, int S,
                   int stride_h, int stride_w, int pad_h, int pad_w, cudaStream_t stream = 0);
template <typename T>
void launch_col2im(const T* col, T* input, int N, int C, int H, int W, int R, int S,
                   int stride_h, int stride_w, int pad_h, int pad_w, cudaStream_t stream = 0);
}"""
    wrapper = f"""
ACADEMY_EXPORT academy_entry(const float* academy_0, float* academy_1, const float* academy_2,
                             float* academy_3, {", ".join(f"int academy_{n}" for n in _SIZES)},
                             cudaStream_t academy_stream) {{
    return academy_guarded([&] {{
        tensorcraft::kernels::launch_im2col<float>(
            academy_0, academy_1, {", ".join(f"academy_{n}" for n in _SIZES)}, academy_stream);
        tensorcraft::kernels::launch_col2im<float>(
            academy_2, academy_3, {", ".join(f"academy_{n}" for n in _SIZES)}, academy_stream);
    }});
}}
"""

    cases = (
        _case(1, 1, 1, 1, 1, 1, 1, 1, 0, 0),
        _case(1, 1, 3, 4, 2, 3, 1, 1, 0, 0),
        _case(1, 2, 4, 5, 3, 3, 1, 1, 1, 1),
        _case(2, 3, 9, 7, 3, 2, 1, 1, 1, 0),
        _case(2, 3, 9, 7, 3, 2, 1, 1, 1, 0),
        # Each axis has its own stride and padding, and some pixels are in no window.
        _case(2, 2, 12, 15, 3, 4, 2, 3, 1, 2),
        _case(1, 3, 11, 14, 1, 2, 4, 3, 0, 0),
        # Windows that are wholly in the padding, and a filter that is larger than the image.
        _case(1, 2, 5, 6, 2, 2, 1, 2, 3, 4),
        _case(3, 2, 3, 2, 7, 5, 1, 1, 3, 2),
        # The largest window that the exercise allows.
        _case(1, 1, 21, 19, 15, 15, 5, 4, 3, 5),
        # One size at a time past a block's 1024 threads.
        _case(1, 1, 2, 1031, 2, 3, 1, 1, 0, 1),
        _case(1, 1, 1031, 2, 3, 1, 1, 1, 1, 0),
        _case(1, 1031, 2, 2, 2, 1, 1, 1, 0, 0),
        _case(1031, 1, 1, 3, 1, 2, 1, 1, 0, 0),
        _case(3, 5, 35, 37, 3, 3, 1, 1, 1, 1),
    )
    debug_cases = (cases[0], cases[3], cases[5])
    budget_case = _case(2, 4, 32, 64, 3, 3, 1, 1, 1, 1)
    full_cases = (
        _case(8, 64, 56, 56, 3, 3, 1, 1, 1, 1),
        _case(3, 5, 225, 223, 7, 5, 2, 3, 3, 1),
    )
    fixed_sizes = _SIZES[4:]
    bench_cases = (full_cases[0], _case(8, 3, 224, 224, 7, 7, 2, 2, 3, 3))
    promises = (
        at_most("R", 15),
        at_most("S", 15),
        Promise("N * C is below 2^16", lambda n, c: n * c < 1 << 16, ("N", "C")),
    )

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        n, c, h, w, *_ = case.sizes.values()
        return {
            "input": Buffer(signed(rng, n, c, h, w)),
            "col": poisoned(*_matrix_shape(case)),
            "col2im_col": Buffer(signed(rng, *_matrix_shape(case))),
            "col2im_input": poisoned(n, c, h, w),
            **{name: np.int32(size) for name, size in case.sizes.items()},
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        images, matrix, r, s = as_float64(arguments, "input", "col2im_col", "R", "S")
        col = _unfold(arguments, images)
        sums, squares = _fold(arguments, matrix, matrix**2)
        return {
            "col": Expected(col, np.broadcast_to(0.0, col.shape)),
            "col2im_input": Expected(sums, sum_tolerance(int(r * s)) * np.sqrt(squares)),
        }

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        images, matrix = as_float64(arguments, "input", "col2im_col")
        col, clamped = _unfold(arguments, images), _unfold(arguments, images, "edge")
        yield Mistake("col", clamped, "the padding repeats the edge instead of being 0")
        yield Mistake("col", col.swapaxes(1, 2).reshape(col.shape), "windows are stored as rows")
        what = "the batch is one wide matrix, [C * R * S, N * P * Q]"
        yield Mistake("col", col.swapaxes(0, 1).reshape(col.shape), what)
        sums, counts = _fold(arguments, matrix, np.ones_like(matrix))
        what = "overlapping windows are averaged instead of summed"
        yield Mistake("col2im_input", sums / np.maximum(counts, 1), what)

    def flops(self, case: Case) -> int:
        """None is certain: where windows do not overlap, both functions only copy."""
        return 0

    def traffic(self, case: Case) -> int:
        n, c, h, w, *_ = case.sizes.values()
        _, taps, positions = _matrix_shape(case)
        return 2 * 4 * n * (c * h * w + taps * positions)
