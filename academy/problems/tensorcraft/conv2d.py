"""A direct convolution of NCHW images, with stride, padding and an optional bias."""

from academy.problems.base import forwarding_wrapper
from academy.problems.promises import Promise, at_most
from academy.problems.tensorcraft._convolution import (
    GEOMETRY_CASES,
    NO_BIAS,
    WINDOW_SIZES,
    Convolution,
    conv_case,
)


class Conv2d(Convolution):
    name = "conv2d"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void conv2d(const T* input, const T* weight, const T* bias, T* output,
            int N, int C, int H, int W, int K, int R, int S,
            int stride = 1, int padding = 0, cudaStream_t stream = 0);
}"""
    wrapper = forwarding_wrapper(
        "tensorcraft::kernels::conv2d<float>", *["const float*"] * 3, "float*", *["int"] * 9
    )
    has_bias = True

    cases = (
        *GEOMETRY_CASES,
        conv_case(2, 2, 6, 5, 3, 3, 3, 1, 1, variant=NO_BIAS),
        # Several tiles of pixels, of filters and of taps, each with a ragged end.
        conv_case(1, 2, 35, 37, 19, 3, 3, 1, 1),
        conv_case(2, 31, 6, 7, 35, 3, 3, 1, 1),
    )
    debug_cases = (cases[0], cases[3], cases[5])
    budget_case = conv_case(1, 16, 32, 32, 32, 3, 3, 1, 1)
    full_cases = (
        conv_case(32, 64, 56, 56, 64, 3, 3, 1, 1, variant=NO_BIAS),
        conv_case(5, 3, 225, 223, 67, 7, 7, 2, 3),
    )
    fixed_sizes = WINDOW_SIZES
    bench_cases = (full_cases[0], conv_case(16, 3, 224, 224, 64, 7, 7, 2, 3, variant=NO_BIAS))
    promises = (
        at_most("R", 15),
        at_most("S", 15),
        Promise("N * K is below 2^16", lambda n, k: n * k < 1 << 16, ("N", "K")),
    )
