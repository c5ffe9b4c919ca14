import numpy as np
import pytest

from academy.problems.base import Buffer
from academy.problems.values import poisoned, signed
from tensorcraft_ops.native import Library, Pointer
from tests.tensorcraft.support import assert_close, each_type, for_each_type, named

pytestmark = pytest.mark.slow

# In place, and with every default but the stream.
WITH_DEFAULTS = """
void all_three(float* x, const float* w, int rows, int cols, cudaStream_t) {
  layernorm(x, w, w, x, rows, cols);
  rmsnorm(x, w, x, rows, cols);
  launch_batchnorm(x, w, w, w, w, x, rows, cols, 1, 1);
  cudaDeviceSynchronize();
}
"""
LIBRARY = Library(
    ["tensorcraft/kernels/normalization.hpp"],
    {**for_each_type("layernorm", "rmsnorm", "launch_batchnorm"), "all_three": "all_three"},
    code=WITH_DEFAULTS,
)
ROWS = [((1, 1), False), ((3, 37), False), ((2, 1032), False), ((2, 64), True)]
ROWS += [((1, 33_000), False), ((1, 33_001), False)]


def draw(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [signed(rng, *shape).astype(dtype) for shape in shapes]


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def layernorm(x, gamma, beta, eps):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + eps) * gamma + beta


def rmsnorm(x, weight, eps):
    return x / np.sqrt((x * x).mean(1, keepdims=True) + eps) * weight


def batchnorm(x, gamma, beta, mean, variance, eps):
    return ((np.moveaxis(x, 1, -1) - mean) / np.sqrt(variance + eps) * gamma + beta).transpose(
        0, -1, *range(1, x.ndim - 1)
    )


def call(function, x, *parameters, scalars, **options):
    y = poisoned(*x.shape, dtype=x.dtype)
    LIBRARY.call(named(function, x.dtype.type), x, *parameters, y, *x.shape, *scalars, **options)
    return y.data


@each_type
@pytest.mark.parametrize(("shape", "misalign"), ROWS, ids=str)
def test_layernorm(dtype, shape, misalign):
    arrays = draw(dtype, shape, shape[1:], shape[1:])
    y = call("layernorm", *arrays, scalars=[0.25], misalign=misalign)
    assert_close(y, layernorm(*wide(*arrays), 0.25), absolute=2e-6)


@pytest.mark.parametrize("cols", [37, 4096, 40_000])
def test_layernorm_with_a_large_mean(cols):
    x, gamma, beta = draw(np.float32, (2, cols), (cols,), (cols,))
    x += 10_000
    y = call("layernorm", x, gamma, beta, scalars=[1e-5])
    # Floats near 10,000 are 0.001 apart, so the mean itself is known no better than that.
    assert_close(y, layernorm(*wide(x, gamma, beta), 1e-5), absolute=0.005)


@each_type
def test_a_row_without_spread_gives_beta_or_zero(dtype):
    gamma, beta = draw(dtype, (40,), (40,))
    assert (
        call("layernorm", np.full((1, 40), 3, dtype), gamma, beta, scalars=[1e-5]) == beta
    ).all()
    assert (call("rmsnorm", np.zeros((1, 40), dtype), gamma, scalars=[1e-6]) == 0).all()


@each_type
@pytest.mark.parametrize(("shape", "misalign"), ROWS, ids=str)
def test_rmsnorm(dtype, shape, misalign):
    arrays = draw(dtype, shape, shape[1:])
    y = call("rmsnorm", *arrays, scalars=[0.25], misalign=misalign)
    assert_close(y, rmsnorm(*wide(*arrays), 0.25), absolute=2e-6)


@pytest.mark.parametrize("scale", [30_000, 1e-5])
def test_rmsnorm_of_halves_whose_squares_are_out_of_range(scale):
    x, weight = draw(np.float16, (2, 64), (64,))
    x *= scale
    assert_close(call("rmsnorm", x, weight, scalars=[0.0]), rmsnorm(*wide(x, weight), 0))


@each_type
@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(
    ("shape", "misalign"),
    [((8, 3, 1, 1), False), ((3, 5, 7, 7), False), ((4, 6, 7, 7), False), ((2, 2, 4, 4), True)],
    ids=str,
)
def test_batchnorm(dtype, relu, shape, misalign):
    x, gamma, beta = draw(dtype, shape, shape[1:2], shape[1:2])
    mean, variance = draw(np.float32, shape[1:2], shape[1:2])
    x[0, 0, 0, 0] = np.nan
    arrays = [x, gamma, beta, mean, np.abs(variance)]
    y = call("launch_batchnorm", *arrays, scalars=[0.25, relu], misalign=misalign)
    expected = batchnorm(*wide(*arrays), 0.25)
    assert_close(y, np.maximum(expected, 0) if relu else expected, absolute=2e-6)


def test_defaults_and_in_place():
    # Small enough for each eps to matter.
    x, w = (1e-3 * array for array in draw(np.float32, (3, 40), (40,)))
    y, w = Buffer(x.copy(), "inout"), np.abs(w)
    LIBRARY.call("all_three", y, w, *x.shape)
    x, w = wide(x, w)
    expected = batchnorm(rmsnorm(layernorm(x, w, w, 1e-5), w, 1e-6), w, w, w, w, 1e-5)
    assert_close(y.data, expected, absolute=2e-9)


@pytest.mark.parametrize(
    ("function", "pointers", "others", "message"),
    [
        ("layernorm", 4, (1, 1, 0.1), "null"),
        ("layernorm", 4, (1, 1, -0.1), "eps"),
        ("rmsnorm", 3, (2**31, 1, 0.1), "limited"),
        ("rmsnorm", 3, (1, 1, np.nan), "eps"),
        ("launch_batchnorm", 6, (1, 1, 1, 1, 0.1, 0), "null"),
        ("launch_batchnorm", 6, (1, -1, 1, 1, 0.1, 0), "negative"),
    ],
)
def test_bad_arguments_throw(function, pointers, others, message):
    with pytest.raises(RuntimeError, match=message):
        LIBRARY.call(f"{function}<float>", *[None] * pointers, *others)


@pytest.mark.parametrize("sizes", [(0, 5), (5, 0)])
def test_nothing_to_do(sizes):
    y = Buffer(np.full(1, np.nan, np.float32), "inout")
    LIBRARY.call("layernorm<float>", None, None, None, y, *sizes, 0.1)
    LIBRARY.call("rmsnorm<float>", None, None, y, *sizes, 0.1)
    LIBRARY.call("launch_batchnorm<float>", *[None] * 5, y, *sizes, 1, 1, 0.1, 0)
    assert np.isnan(y.data).all()


@pytest.mark.gpu
def test_agrees_with_pytorch_past_two_to_the_31():
    torch = pytest.importorskip("torch")
    functional, cols = torch.nn.functional, 4096
    x = torch.randn(2**19 + 3, cols, dtype=torch.half, device="cuda")
    y = torch.empty_like(x)
    gamma, beta = torch.randn(2, cols, dtype=torch.half, device="cuda")
    mean, variance = torch.rand(2, 64, device="cuda") + 0.5
    torch.cuda.synchronize()

    def check(function, parameters, others, reference):
        pointers = [Pointer(tensor.data_ptr()) for tensor in (x, *parameters, y)]
        LIBRARY.call(f"{function}<__half>", *pointers, len(x), *others)
        for rows in (slice(64), slice(-64, None)):
            torch.testing.assert_close(y[rows], reference(x[rows]))

    def batch_norm(rows):
        scale, shift = gamma[:64].float(), beta[:64].float()
        images = functional.batch_norm(rows.view(-1, 64, 8, 8), mean, variance, scale, shift)
        return images.relu().view_as(rows)

    check(
        "layernorm",
        [gamma, beta],
        [cols, 1e-5],
        lambda r: functional.layer_norm(r, [cols], gamma, beta),
    )
    check("rmsnorm", [gamma], [cols, 1e-6], lambda r: functional.rms_norm(r, [cols], gamma, 1e-6))
    check("launch_batchnorm", [gamma, beta, mean, variance], [64, 8, 8, 1e-5, True], batch_norm)
