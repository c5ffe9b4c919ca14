import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn

from academy.problems.values import poisoned
from tensorcraft_ops.native import Library, Pointer
from tests.tensorcraft.support import assert_close, each_type, for_each_type, named

pytestmark = pytest.mark.slow

LIBRARY = Library(
    ["tensorcraft/kernels/fusion/quantize.hpp"],
    for_each_type("quantize_int8", "dequantize_int8", "quantize_fp8", "dequantize_fp8"),
)
EVERY_BYTE = np.arange(256 + 3).astype(np.uint8)
either_alignment = pytest.mark.parametrize("misalign", [False, True])


def draw(dtype):
    """With a scale of 1/4, the eighths hold every tie of int8 and many of FP8."""
    hard = [0.0, -0.0, 2**-12, 3 * 2**-12, 112, 116, 120, 6e4, -6e4, np.inf, -np.inf, np.nan]
    spread = 15 * np.random.default_rng(0).standard_normal(4001) ** 3
    return np.concatenate([hard, np.arange(-300, 300) / 8, spread]).astype(dtype)


def run(function, dtype, values, result, *scalars, misalign=False):
    output = poisoned(values.size, dtype=result)
    LIBRARY.call(named(function, dtype), values, output, *scalars, values.size, misalign=misalign)
    return output.data


@each_type
@either_alignment
@pytest.mark.parametrize(("scale", "zero_point"), [(0.25, -3), (0.03, 127), (1e-30, -128)])
def test_int8_rounds_ties_to_even_and_saturates(dtype, scale, zero_point, misalign):
    x = draw(dtype)
    steps = np.nan_to_num(np.rint(x.astype(np.float32) / np.float32(scale)))
    got = run("quantize_int8", dtype, x, np.int8, scale, zero_point, misalign=misalign)
    assert np.array_equal(got, np.clip(steps + zero_point, -128, 127))


@each_type
@either_alignment
@pytest.mark.parametrize("scale", [0.25, 0.03])
def test_fp8_rounds_ties_to_even_and_saturates(dtype, scale, misalign):
    x = draw(dtype)
    expected = np.clip(x.astype(np.float32) / np.float32(scale), -448, 448).astype(float8_e4m3fn)
    got = run("quantize_fp8", dtype, x, float8_e4m3fn, scale, misalign=misalign)
    np.testing.assert_array_equal(got.astype(np.float32), expected.astype(np.float32))


@each_type
@either_alignment
def test_every_code_dequantizes(dtype, misalign):
    int8, fp8 = EVERY_BYTE.view(np.int8), EVERY_BYTE.view(float8_e4m3fn)
    got = run("dequantize_int8", dtype, int8, dtype, 0.03, -128, misalign=misalign)
    assert_close(got, (int8.astype(np.float64) + 128) * 0.03)
    got = run("dequantize_fp8", dtype, fp8, dtype, 0.03, misalign=misalign)
    assert_close(got, fp8.astype(np.float64) * 0.03)


@pytest.mark.parametrize("scale", [0.0, -1.0, np.inf, np.nan])
def test_a_scale_must_be_positive_and_finite(scale):
    with pytest.raises(RuntimeError, match="scale must be positive and finite"):
        run("quantize_int8", np.float32, np.ones(3, np.float32), np.int8, scale, 0)


def test_null_pointers_are_refused_unless_there_is_nothing_to_do():
    LIBRARY.call("quantize_fp8<float>", None, None, 1.0, 0)
    with pytest.raises(RuntimeError, match="null"):
        LIBRARY.call("quantize_fp8<float>", None, None, 1.0, 1)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_pytorch_agrees():
    torch = pytest.importorskip("torch")
    x = draw(np.float32)
    x = x[np.isfinite(x)]
    on_card = torch.from_numpy(x).cuda()
    int8 = torch.quantize_per_tensor(on_card, 0.25, -3, torch.qint8).int_repr()
    assert np.array_equal(run("quantize_int8", np.float32, x, np.int8, 0.25, -3), int8.cpu())
    fp8 = (on_card / 0.25).clamp(-448, 448).to(torch.float8_e4m3fn).view(torch.uint8)
    assert np.array_equal(run("quantize_fp8", np.float32, x, np.uint8, 0.25), fp8.cpu())


@pytest.mark.gpu
def test_more_elements_than_an_int_counts():
    import cupy

    n = 2**31 + 4099
    if cupy.cuda.Device().mem_info[0] < 4 * n:
        pytest.skip("needs 8 GB free on the card")
    x, q = cupy.full(n, 3, np.float16), cupy.zeros(n, np.int8)
    cupy.cuda.Device().synchronize()
    LIBRARY.call("quantize_int8<__half>", Pointer(x.data.ptr), Pointer(q.data.ptr), 0.5, 1, n)
    assert all((q[start : start + 2**28] == 7).all() for start in range(0, n, 2**28))
