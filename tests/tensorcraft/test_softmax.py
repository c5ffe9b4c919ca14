import numpy as np
import pytest

from academy.problems.base import Buffer
from academy.problems.values import poisoned, signed
from tensorcraft_ops.native import Library, Pointer
from tests.tensorcraft.support import assert_close, each_type, for_each_type, named

pytestmark = pytest.mark.slow

LIBRARY = Library(
    ["tensorcraft/kernels/softmax.hpp"],
    {**for_each_type("softmax", "launch_softmax"), "in_place": "in_place"},
    code="void in_place(float* x, int m, int n, cudaStream_t s) { softmax(x, x, m, n, s); }",
)


def assert_softmax(got, x):
    x = x.astype(np.float64)
    with np.errstate(invalid="ignore"):
        weights = np.exp(x - x.max(axis=1, keepdims=True))
    expected = weights / weights.sum(axis=1, keepdims=True)
    assert_close(got, expected, absolute=4e-6 * expected + 1e-37)


def softmax(x, function="softmax", **options):
    y = poisoned(*x.shape, dtype=x.dtype)
    LIBRARY.call(named(function, x.dtype.type), x, y, *x.shape, **options)
    return y.data


@each_type
@pytest.mark.parametrize("shape", [(1, 1), (3, 37), (2, 1032), (1, 33_000), (1, 33_001)], ids=str)
def test_shapes(dtype, shape):
    x = (2 * signed(np.random.default_rng(0), *shape)).astype(dtype)
    assert_softmax(softmax(x), x)


@each_type
def test_unaligned_pointers_and_int_sizes(dtype):
    x = signed(np.random.default_rng(0), 3, 64).astype(dtype)
    assert_softmax(softmax(x, "launch_softmax", misalign=True), x)


@each_type
def test_hard_values(dtype):
    x = signed(np.random.default_rng(0), 7, 1104)
    x[0] += 30_000
    x[1] -= 30_000
    x[2, :-2] = -np.inf
    x[3] = -np.inf
    x[4, 50], x[5, 50] = np.inf, np.nan
    x[6, ::2], x[6, 1::2] = 60_000, -60_000
    y = softmax(x := x.astype(dtype))
    assert_softmax(y, x)
    assert np.isnan(y[3:6].astype(np.float32)).all()


def test_a_row_masked_with_the_lowest_float_is_uniform():
    assert (softmax(np.full((1, 8), np.finfo(np.float32).min)) == 1 / 8).all()


def test_in_place():
    x = signed(np.random.default_rng(0), 2, 33_000)
    y = Buffer(x.copy(), "inout")
    LIBRARY.call("in_place", y, *x.shape)
    assert_softmax(y.data, x)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0)])
def test_nothing_to_do(shape):
    y = Buffer(np.full(1, np.nan, np.float32), "inout")
    LIBRARY.call("softmax<float>", None, y, *shape)
    assert np.isnan(y.data).all()


@pytest.mark.parametrize(
    ("function", "shape", "message"),
    [
        ("launch_softmax", (-1, 2), "negative"),
        ("softmax", (1, 2**31), "limited"),
        ("softmax", (1, 1), "null"),
    ],
)
def test_bad_arguments_throw(function, shape, message):
    with pytest.raises(RuntimeError, match=message):
        LIBRARY.call(f"{function}<float>", None, None, *shape)


@pytest.mark.gpu
def test_agrees_with_pytorch_past_two_to_the_31():
    torch = pytest.importorskip("torch")
    x = torch.randn(2**19 + 3, 4096, dtype=torch.bfloat16, device="cuda")
    y = torch.empty_like(x)
    torch.cuda.synchronize()
    LIBRARY.call("softmax<__nv_bfloat16>", Pointer(x.data_ptr()), Pointer(y.data_ptr()), *x.shape)
    for rows in (slice(64), slice(-64, None)):
        torch.testing.assert_close(y[rows], x[rows].softmax(1), rtol=2**-7, atol=0)
