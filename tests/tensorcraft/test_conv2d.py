import numpy as np
import pytest

from academy.problems.values import poisoned, signed
from tensorcraft_ops.native import Library, Pointer
from tests.tensorcraft.support import assert_close, each_type, for_each_type, named

pytestmark = pytest.mark.slow

FUNCTIONS = ("conv2d", "conv2d_depthwise", "conv2d_pointwise", "launch_im2col", "launch_col2im")
LIBRARY = Library(["tensorcraft/kernels/conv2d.hpp"], for_each_type(*FUNCTIONS))

#: N, C, H, W, K, R, S, stride and padding.
each_shape = pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1, 1, 1, 1, 1, 1, 0),
        (2, 3, 19, 17, 18, 3, 2, 1, 1),
        (3, 2, 11, 14, 3, 2, 5, 3, 2),
        (2, 131, 3, 2, 2, 1, 1, 2, 2),
        (1, 2, 1, 2, 2, 13, 12, 1, 6),
    ],
    ids=str,
)


def draw(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [signed(rng, *shape).astype(dtype) for shape in shapes]


def taps(images, r, s, stride, padding):
    """What each tap sees: N x C x R x S x P x Q."""
    padded = np.pad(images.astype(np.float64), [(0, 0), (0, 0), *((p, p) for p in padding)])
    height, width = padded.shape[2] - r + 1, padded.shape[3] - s + 1
    shifted = [[padded[:, :, y : y + height, x : x + width] for x in range(s)] for y in range(r)]
    return np.array(shifted)[..., :: stride[0], :: stride[1]].transpose(2, 3, 0, 1, 4, 5)


def check(function, arrays, expected, *sizes, misalign=False):
    output = poisoned(*expected.shape, dtype=arrays[0].dtype)
    name = named(function, arrays[0].dtype.type)
    LIBRARY.call(name, *arrays, output, *sizes, misalign=misalign)
    # Sums of up to 312 terms of about 1, in fp32.
    assert_close(output.data, expected, absolute=5e-5)


def channelwise(bias):
    return bias.astype(np.float64)[:, None, None]


@each_type
@each_shape
def test_conv2d(dtype, shape):
    n, c, h, w, k, r, s, stride, padding = shape
    x, weight, bias = draw(dtype, (n, c, h, w), (k, c, r, s), (k,))
    seen = taps(x, r, s, [stride] * 2, [padding] * 2)
    sums = np.einsum("ncrspq,kcrs->nkpq", seen, weight.astype(np.float64))
    check("conv2d", [x, weight, bias], sums + channelwise(bias), *shape)
    check("conv2d", [x, weight, None], sums, *shape, misalign=True)


@each_type
@each_shape
def test_depthwise(dtype, shape):
    n, c, h, w, _, r, s, stride, padding = shape
    x, weight, bias = draw(dtype, (n, c, h, w), (c, r, s), (c,))
    seen = taps(x, r, s, [stride] * 2, [padding] * 2)
    sums = np.einsum("ncrspq,crs->ncpq", seen, weight.astype(np.float64))
    sizes = (n, c, h, w, r, s, stride, padding)
    check("conv2d_depthwise", [x, weight, bias], sums + channelwise(bias), *sizes)
    check("conv2d_depthwise", [x, weight, None], sums, *sizes, misalign=True)


@each_type
@each_shape
def test_pointwise(dtype, shape):
    n, c, h, w, k, *_ = shape
    x, weight, bias = draw(dtype, (n, c, h, w), (k, c), (k,))
    sums = np.einsum("nchw,kc->nkhw", x.astype(np.float64), weight.astype(np.float64))
    check("conv2d_pointwise", [x, weight, bias], sums + channelwise(bias), n, c, h, w, k)
    check("conv2d_pointwise", [x, weight, None], sums, n, c, h, w, k, misalign=True)


@each_type
@each_shape
def test_im2col_and_col2im(dtype, shape):
    n, c, h, w, _, r, s, stride, padding = shape
    window = (r, s, (stride, stride + 1), (padding, padding + 1))
    sizes = (n, c, h, w, r, s, *window[2], *window[3])
    (x,) = draw(dtype, (n, c, h, w))
    col = taps(x, *window)
    check("launch_im2col", [x], col, *sizes, misalign=True)

    (gradient,) = draw(dtype, col.shape)
    homes = taps(np.arange(1, x.size + 1).reshape(x.shape), *window).astype(int)
    sums = np.zeros(x.size + 1)
    np.add.at(sums, homes, gradient.astype(np.float64))
    check("launch_col2im", [gradient], sums[1:].reshape(x.shape), *sizes, misalign=True)


@pytest.mark.parametrize("function", ["conv2d", "conv2d_depthwise"])
def test_a_nan_spoils_only_the_windows_that_hold_it(function):
    x, weight = draw(np.float32, (1, 1, 9, 6), (1, 1, 3, 3))
    x[0, 0, 4, 5] = np.nan
    sums = np.einsum("ncrspq,kcrs->nkpq", taps(x, 3, 3, (1, 1), (1, 1)), weight)
    assert np.isnan(sums).sum() == 6
    filters = [1] * (function == "conv2d")
    check(function, [x, weight, None], sums, 1, 1, 9, 6, *filters, 3, 3, 1, 1)


def test_half_precision_sums_do_not_stall():
    ones = np.ones((1, 4096, 1, 1), np.float16)
    expected = np.full((1, 1, 1, 1), 4096)
    check("conv2d", [ones, ones, None], expected, 1, 4096, 1, 1, 1, 1, 1, 1, 0)
    check("conv2d_pointwise", [ones, ones, None], expected, 1, 4096, 1, 1, 1)
    check("conv2d_depthwise", [ones, ones, None], expected, 1, 1, 64, 64, 64, 64, 1, 0)


@pytest.mark.parametrize(
    ("function", "sizes"),
    [("conv2d", (2, 0, 3, 3, 2, 1, 1, 1, 0)), ("conv2d_pointwise", (2, 0, 3, 3, 2))],
)
def test_no_channels_leave_the_bias(function, sizes):
    bias, output = np.float32([1, -2]), poisoned(2, 2, 3, 3)
    LIBRARY.call(named(function, np.float32), None, None, bias, output, *sizes)
    assert (output.data == channelwise(bias)).all()


@pytest.mark.parametrize(
    ("function", "arrays", "sizes"),
    [
        ("conv2d", 4, (0, 3, 5, 5, 2, 3, 3, 1, 0)),
        ("conv2d", 4, (2, 3, 5, 5, 0, 3, 3, 1, 0)),
        ("conv2d_depthwise", 4, (2, 0, 5, 5, 3, 3, 1, 0)),
        ("conv2d_pointwise", 4, (2, 3, 0, 5, 2)),
        ("launch_im2col", 2, (0, 3, 5, 5, 3, 3, 1, 1, 0, 0)),
        ("launch_col2im", 2, (2, 3, 0, 5, 1, 1, 1, 1, 1, 1)),
    ],
)
def test_an_empty_output_launches_nothing(function, arrays, sizes):
    report = LIBRARY.call(named(function, np.float32), *[None] * arrays, *sizes)
    assert report is None or not report.launches


@pytest.mark.parametrize(
    ("function", "arrays", "sizes", "message"),
    [
        ("conv2d", 4, (1, 1, 2, 5, 1, 3, 3, 1, 0), "larger than the padded image"),
        ("conv2d", 4, (1, 1, 5, 5, 1, 3, 3, 0, 0), "stride"),
        ("conv2d", 4, (1, 1, 5, 5, 1, 3, 3, 1, -1), "padding"),
        ("conv2d", 4, (1, 1, 5, 5, 1, 0, 3, 1, 0), "R and S"),
        ("conv2d", 4, (1, -1, 5, 5, 1, 3, 3, 1, 0), "negative"),
        ("conv2d", 4, (1, 1, 5, 5, 1, 3, 3, 1, 2**31 - 1), "padded plane"),
        ("conv2d", 4, (1, 2**30, 5, 5, 1, 3, 3, 1, 0), "a filter must have fewer"),
        ("conv2d", 4, (1, 1, 5, 5, 1, 3, 3, 1, 0), "null"),
        ("conv2d_depthwise", 4, (1, 1, 5, 2, 3, 3, 1, 0), "larger than the padded image"),
        ("conv2d_depthwise", 4, (1, 1, 5, 5, 3, 3, 1, 0), "null"),
        ("conv2d_pointwise", 4, (1, 1, -5, 5, 1), "negative"),
        ("conv2d_pointwise", 4, (1, 1, 5, 5, 1), "null"),
        ("launch_im2col", 2, (1, 1, 5, 5, 3, 3, 1, 0, 0, 0), "stride"),
        ("launch_im2col", 2, (1, 1, 5, 5, 3, 3, 1, 1, 0, 0), "null"),
        ("launch_col2im", 2, (1, 1, 2**16, 2**15, 3, 3, 1, 1, 0, 0), "padded plane"),
        ("launch_col2im", 2, (1, 1, 5, 5, 3, 3, 1, 1, 0, 0), "null"),
    ],
)
def test_bad_arguments_throw(function, arrays, sizes, message):
    with pytest.raises(RuntimeError, match=message):
        LIBRARY.call(named(function, np.float32), *[None] * arrays, *sizes)


def on_card(torch, function, inputs, like, *sizes):
    output = torch.full_like(like, torch.nan)
    pointers = [Pointer(tensor.data_ptr()) for tensor in (*inputs, output)]
    torch.cuda.synchronize()
    LIBRARY.call(function, *pointers, *sizes)
    return output


@pytest.mark.gpu
def test_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    f = torch.nn.functional
    torch.manual_seed(0)
    shapes = [(3, 37, 61, 47), (37, 37, 5, 3), (37, 1, 5, 3), (37, 37, 1, 1), (37,)]
    x, full, deep, point, bias = (torch.randn(shape).cuda().double() for shape in shapes)
    window = {"kernel_size": (5, 3), "stride": (2, 3), "padding": (2, 1)}
    col = f.unfold(x, **window)
    for function, inputs, expected, sizes in [
        ("conv2d", (x, full, bias), f.conv2d(x, full, bias, 2, 1), (37, 5, 3, 2, 1)),
        ("conv2d_depthwise", (x, deep, bias), f.conv2d(x, deep, bias, 2, 1, 1, 37), (5, 3, 2, 1)),
        ("conv2d_pointwise", (x, point, bias), f.conv2d(x, point, bias), (37,)),
        ("launch_im2col", (x,), col, (5, 3, 2, 3, 2, 1)),
        ("launch_col2im", (col,), f.fold(col, (61, 47), **window), (5, 3, 2, 3, 2, 1)),
    ]:
        floats, like = [tensor.float() for tensor in inputs], expected.float()
        got = on_card(torch, f"{function}<float>", floats, like, *x.shape, *sizes)
        torch.testing.assert_close(got.double(), expected, rtol=0, atol=3e-4)


@pytest.mark.gpu
def test_tensors_past_two_to_the_31_elements():
    torch = pytest.importorskip("torch")
    if torch.cuda.mem_get_info()[0] < 16 << 30:
        pytest.skip("needs 16 GiB of free memory")
    x = torch.randn((2050, 1, 1024, 1024), dtype=torch.half, device="cuda")
    one, zero = x.new_ones(1), x.new_zeros(1)
    for function, inputs, sizes in [
        ("conv2d", (x, one, zero), (1, 1, 1, 1, 0)),
        ("conv2d_depthwise", (x, one, zero), (1, 1, 1, 0)),
        ("conv2d_pointwise", (x, one, zero), (1,)),
        ("launch_im2col", (x,), (1, 1, 1, 1, 0, 0)),
        ("launch_col2im", (x,), (1, 1, 1, 1, 0, 0)),
    ]:
        assert torch.equal(on_card(torch, f"{function}<__half>", inputs, x, *x.shape, *sizes), x)
