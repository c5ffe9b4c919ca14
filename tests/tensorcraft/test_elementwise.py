import math

import numpy as np
import pytest

from academy.problems.base import Buffer
from academy.problems.values import poisoned
from tensorcraft_ops.native import Library, Pointer
from tests.tensorcraft.support import assert_close, each_type, for_each_type, named

pytestmark = pytest.mark.slow

erf = np.vectorize(math.erf, otypes=[float])
ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh_activation": np.tanh,
    "leaky": lambda x: np.where(x > 0, x, x / 8),
}
LIBRARY = Library(
    ["tensorcraft/kernels/elementwise.hpp", "tensorcraft/kernels/gelu_backward.hpp"],
    for_each_type(*ACTIVATIONS, "vector_add", "vector_mul", "vector_scale", "gelu_backward")
    | for_each_type("square_in_place"),
    code="""
template <typename T>
void leaky(const T* x, T* y, size_t n, cudaStream_t stream) {
  launch_elementwise(x, y, n, LeakyReLU<T>{from_float<T>(0.125f)}, stream);
}
template <typename T>
void square_in_place(T* x, size_t n, cudaStream_t stream) { vector_mul(x, x, x, n, stream); }
""",
)
HARD = [0.0, -0.0, 1e-7, -1e-7, 20, -20, 89, -89, 200, -200, 6e4, -6e4, np.inf, -np.inf, np.nan]
either_alignment = pytest.mark.parametrize("misalign", [False, True])


def draw(n, dtype, seed=0):
    return (3 * np.random.default_rng(seed).standard_normal(n)).astype(dtype)


def run(function, *inputs, scalars=(), misalign=False):
    dtype, n = inputs[0].dtype.type, inputs[0].size
    output = poisoned(n, dtype=dtype)
    LIBRARY.call(named(function, dtype), *inputs, output, *scalars, n, misalign=misalign)
    return output.data


@each_type
@either_alignment
@pytest.mark.parametrize("function", ACTIVATIONS)
def test_an_activation_matches_its_formula(function, dtype, misalign):
    x = np.concatenate([np.array(HARD).astype(dtype), draw(2500, dtype)])
    with np.errstate(all="ignore"):
        expected = ACTIVATIONS[function](x.astype(np.float64))
    # Three fp32 roundings of results of up to about 8; also GELU's 1 + erf, which cancels.
    absolute = 0 if function in ("relu", "leaky") else 1e-6
    assert_close(run(function, x, misalign=misalign), expected, absolute=absolute)


@each_type
@either_alignment
@pytest.mark.parametrize("n", [1, 7, 8, 2053])
def test_arithmetic_rounds_once(dtype, n, misalign):
    a, b = draw(n, dtype), draw(n, dtype, seed=1)
    wide_a, wide_b = a.astype(np.float32), b.astype(np.float32)
    for got, expected in [
        (run("vector_add", a, b, misalign=misalign), wide_a + wide_b),
        (run("vector_mul", a, b, misalign=misalign), wide_a * wide_b),
        (run("vector_scale", a, scalars=[-0.75], misalign=misalign), wide_a * -0.75),
    ]:
        assert got.tobytes() == expected.astype(dtype).tobytes()


@each_type
def test_the_gradient_is_the_slope_of_gelu(dtype):
    x = np.concatenate([np.array([0, 20, -20, 200, -200]).astype(dtype), draw(1030, dtype)])
    grad, gelu, wide = draw(x.size, dtype, seed=1), ACTIVATIONS["gelu"], x.astype(np.float64)
    slope = (gelu(wide + 1e-5) - gelu(wide - 1e-5)) / 2e-5
    assert_close(run("gelu_backward", grad, x), grad.astype(np.float64) * slope, absolute=3e-6)


@each_type
def test_the_output_may_be_an_input(dtype):
    x = draw(1031, dtype)
    squares = Buffer(x.copy(), "inout")
    LIBRARY.call(named("square_in_place", dtype), squares, x.size)
    assert_close(squares.data, x.astype(np.float64) ** 2)


def test_null_pointers_are_refused_unless_there_is_nothing_to_do():
    x = draw(4, np.float32)
    LIBRARY.call("relu<float>", None, None, 0)
    with pytest.raises(RuntimeError, match="null"):
        LIBRARY.call("relu<float>", x, None, 4)
    with pytest.raises(RuntimeError, match="null"):
        LIBRARY.call("vector_add<float>", x, None, poisoned(4), 4)


@pytest.mark.gpu
@each_type
def test_pytorch_agrees(dtype):
    torch = pytest.importorskip("torch")
    x, grad = draw(100_003, dtype), draw(100_003, dtype, seed=1)
    on_card, its_grad = (torch.from_numpy(a.astype(np.float32)).cuda() for a in (x, grad))
    for function in ("relu", "gelu", "silu", "sigmoid", "tanh_activation"):
        expected = getattr(torch.nn.functional, function.removesuffix("_activation"))(on_card)
        assert_close(run(function, x), expected.cpu().numpy(), absolute=1e-6)
    expected = torch.ops.aten.gelu_backward(its_grad, on_card).cpu().numpy()
    assert_close(run("gelu_backward", grad, x), expected, absolute=3e-6)


@pytest.mark.gpu
def test_more_elements_than_an_int_counts():
    import cupy

    n = 2**31 + 4099
    if cupy.cuda.Device().mem_info[0] < 4 * n:
        pytest.skip("needs 8 GB free on the card")
    x = cupy.full(n, 3, np.float16)
    cupy.cuda.Device().synchronize()
    LIBRARY.call("square_in_place<__half>", Pointer(x.data.ptr), n)
    assert all((x[start : start + 2**28] == 9).all() for start in range(0, n, 2**28))
