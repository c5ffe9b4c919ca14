"""gemm.hpp's products and fusion.hpp's epilogues, which share their kernels."""

import math

import ml_dtypes
import numpy as np
import pytest

from academy.problems.base import EPSILON, Buffer
from academy.problems.values import poisoned, product_scale, signed, sum_tolerance
from tensorcraft_ops.native import Library, Pointer
from tests.tensorcraft.support import TYPES, assert_close, each_type, for_each_type, named

pytestmark = pytest.mark.slow

NAIVE, TILED, DOUBLE_BUFFER, TENSOR_CORE, AUTO = range(5)
BFLOAT16 = ml_dtypes.bfloat16
HEADERS = ["tensorcraft/kernels/gemm.hpp", "tensorcraft/kernels/fusion.hpp"]

# Each entry costs two kernels or more, so `make test` builds few and `make test-full` the rest.
QUICK = Library(
    ["tensorcraft/kernels/gemm/gemm.hpp", "tensorcraft/kernels/gemm/linear.hpp"],
    {
        "launch_gemm": "launch_gemm<float>",
        "gemm": "gemm<float>",
        "wmma": "launch_gemm_wmma",
        "linear": "linear<__nv_bfloat16, __nv_bfloat16>",
    },
)
EVERYTHING = Library(
    HEADERS,
    {
        **for_each_type("launch_gemm", "gemm", "gemm_bias_relu", "gemm_bias_gelu", "with_bias"),
        **{named("linear", t): f"linear<{name}, float>" for t, name in TYPES.items()},
        "identity": "identity",
    },
    code="""
template <typename T>
void with_bias(const T* a, const T* b, const T* bias, T* c, int m, int n, int k, cudaStream_t s) {
  launch_gemm_fused(a, b, c, m, n, k, EpilogueBias{bias}, s);
}
void identity(const half* a, const half* b, half* c, int m, int n, int k, cudaStream_t s) {
  launch_gemm_fused(a, b, c, m, n, k, EpilogueIdentity{}, s);
}""",
)

#: Odd rows, aligned but ragged rows, and more steps along k than the ring of buffers holds.
SHAPES = [(1, 1, 1), (17, 9, 35), (40, 72, 24), (33, 64, 456)]
#: Enough tiles for the large shapes on a card of up to 132 multiprocessors.
LARGE = (65, 66 * 256 - 8, 24)


def operands(m, n, k, dtype):
    rng = np.random.default_rng([m, n, k])
    return [signed(rng, *shape).astype(dtype) for shape in [(m, k), (k, n), (m, n)]]


def product(a, b, *, tf32=False):
    """The float64 product, and the error of a tensor core's truncating fp32 sum."""
    a, b, k = a.astype(np.float64), b.astype(np.float64), len(b)
    share = sum_tolerance(k) + EPSILON * k / 2 + (2**-8 if tf32 else 0)
    return a @ b, share * product_scale(a, b)


def check_version(library, function, version, dtype, shape, *, misalign=False):
    a, b, c = operands(*shape, dtype)
    exact, error = product(a, b, tf32=version == TENSOR_CORE and dtype is np.float32)
    expected = 1.5 * exact - 0.75 * c.astype(np.float64)
    library.call(function, a, b, Buffer(c, "inout"), *shape, 1.5, -0.75, version, misalign=misalign)
    assert_close(c, expected, absolute=1.5 * error)


def check_linear(library, function, dtype, out, shape, *, misalign=False):
    x, b, _ = operands(*shape, dtype)
    y = poisoned(*shape[:2], dtype=out)
    report = library.call(function, x, np.ascontiguousarray(b.T), y, *shape, misalign=misalign)
    exact, error = product(x, b)
    assert_close(y.data, exact, absolute=error)
    return report


@pytest.mark.parametrize("version", range(5))
def test_each_version_on_floats(version):
    for shape in SHAPES:
        check_version(QUICK, "launch_gemm", version, np.float32, shape)
    check_version(QUICK, "launch_gemm", version, np.float32, (40, 72, 24), misalign=True)


@pytest.mark.parametrize("version", range(5))
def test_beta_zero_does_not_read_c(version):
    a, b, _ = operands(5, 8, 8, np.float32)
    c = poisoned(5, 8)
    QUICK.call("launch_gemm", a, b, c, 5, 8, 8, 1, 0, version)
    exact, error = product(a, b, tf32=version == TENSOR_CORE)
    assert_close(c.data, exact, absolute=error)


def test_tf32_rounds_to_nearest():
    a, c = np.array([[1 + 0.75 * 2**-10]], np.float32), poisoned(1, 1)
    QUICK.call("launch_gemm", a, np.ones_like(a), c, 1, 1, 1, 1, 0, TENSOR_CORE)
    before_ampere = QUICK.card and QUICK.card.arch < 80
    assert c.data[0, 0] == (a[0, 0] if before_ampere else 1 + 2**-10)


@pytest.mark.parametrize("version", range(5))
def test_empty_sums_scale_c_and_empty_results_do_nothing(version):
    c = np.ones((3, 4), np.float32)
    QUICK.call("launch_gemm", None, None, Buffer(c, "inout"), 3, 4, 0, 1, 2, version)
    QUICK.call("launch_gemm", None, None, None, 0, 4, 5, 1, 0, version)
    assert (c == 2).all()


@pytest.mark.parametrize("shape", [*SHAPES, LARGE], ids=str)
def test_wmma(shape):
    a, b, _ = operands(*shape, np.float16)
    c = poisoned(*shape[:2])
    QUICK.call("wmma", a, b, c, *shape, 2, 0)
    exact, error = product(a, b)
    assert_close(c.data, 2 * exact, absolute=2 * error)


@pytest.mark.parametrize("shape", [*SHAPES, LARGE], ids=str)
def test_linear_uses_tensor_cores(shape):
    report = check_linear(QUICK, "linear", BFLOAT16, BFLOAT16, shape)
    assert report is None or report.launches[-1].counters["tensor_flops"] >= 2 * math.prod(shape)


@pytest.mark.parametrize(("misalign", "copies"), [(False, 0), (True, 2)])
def test_only_unaligned_operands_are_copied(misalign, copies):
    report = check_linear(QUICK, "linear", BFLOAT16, BFLOAT16, SHAPES[2], misalign=misalign)
    assert report is None or len(report.launches) == copies + 1


def test_wmma_updates_an_unaligned_result():
    a, b, _ = operands(*SHAPES[2], np.float16)
    c = operands(*SHAPES[2], np.float32)[2]
    exact, error = product(a, b)
    expected = exact - 0.75 * c.astype(np.float64)
    QUICK.call("wmma", a, b, Buffer(c, "inout"), *SHAPES[2], 1, -0.75, misalign=True)
    assert_close(c, expected, absolute=error)


def test_wmma_with_an_empty_sum_and_odd_rows():
    c = np.ones((3, 5), np.float32)
    QUICK.call("wmma", None, None, Buffer(c, "inout"), 3, 5, 0, 1, 2)
    assert (c == 2).all()


def test_bad_arguments_throw():
    a, b, c = operands(2, 2, 2, np.float32)
    c = Buffer(c, "inout")
    for message, function, *arguments in [
        ("negative", "launch_gemm", a, b, c, 2, -1, 2, 1, 0, AUTO),
        ("null", "launch_gemm", a, None, c, 2, 2, 2, 1, 0, NAIVE),
        ("GemmVersion", "launch_gemm", a, b, c, 2, 2, 2, 1, 0, 9),
        ("below 2", "gemm", a, b, c, 2**32 + 2, 2, 2, 1, 0),
    ]:
        with pytest.raises(RuntimeError, match=message):
            QUICK.call(function, *arguments)


@pytest.mark.full
@each_type
@pytest.mark.parametrize("version", range(5))
def test_each_version_on_each_type(dtype, version):
    function = named("launch_gemm", dtype)
    for shape in SHAPES + [LARGE] * (version in (DOUBLE_BUFFER, TENSOR_CORE)):
        check_version(EVERYTHING, function, version, dtype, shape)
    check_version(EVERYTHING, function, version, dtype, (40, 72, 24), misalign=True)


@pytest.mark.full
@each_type
def test_linear_on_each_type(dtype):
    for shape in [*SHAPES, LARGE]:
        check_linear(EVERYTHING, named("linear", dtype), dtype, np.float32, shape)
    check_linear(EVERYTHING, named("linear", dtype), dtype, np.float32, SHAPES[2], misalign=True)


@pytest.mark.full
@each_type
@pytest.mark.parametrize(
    ("function", "activation"),
    [
        ("with_bias", lambda x: x),
        ("gemm_bias_relu", lambda x: max(x, 0.0)),
        ("gemm_bias_gelu", lambda x: x * math.erfc(-x / math.sqrt(2)) / 2),
    ],
    ids=["bias", "relu", "gelu"],
)
def test_epilogues(dtype, function, activation):
    for shape, has_bias in zip(SHAPES, [True, True, True, False], strict=True):
        a, b, rows = operands(*shape, dtype)
        c, bias = poisoned(*shape[:2], dtype=dtype), rows[0] if has_bias else None
        EVERYTHING.call(named(function, dtype), a, b, bias, c, *shape)
        exact, error = product(a, b)
        expected = np.vectorize(activation)(exact + has_bias * rows[0].astype(np.float64))
        assert_close(c.data, expected, absolute=2 * error)


@pytest.mark.full
def test_sums_are_not_held_in_half():
    a, c = np.ones((1, 4096), np.float16), poisoned(1, 1, dtype=np.float16)
    a[0, :2] = 60000
    a[0, -2:] = -60000
    EVERYTHING.call("identity", a, np.ones_like(a), c, 1, 1, 4096)
    assert c.data[0, 0] == 4092


@pytest.mark.gpu
@each_type
@pytest.mark.parametrize("shape", [(1531, 2053, 1027), (2056, 1032, 1544)], ids=str)
def test_agrees_with_pytorch(dtype, shape):
    torch = pytest.importorskip("torch")
    a, b, rows = operands(*shape, dtype)
    c = poisoned(*shape[:2], dtype=dtype)
    EVERYTHING.call(named("gemm_bias_gelu", dtype), a, b, rows[0], c, *shape)
    on_card = [torch.tensor(x.astype(np.float64), device="cuda") for x in (rows[0], a, b)]
    expected = torch.nn.functional.gelu(torch.addmm(*on_card)).cpu().numpy()
    assert_close(c.data, expected, absolute=2 * product(a, b)[1])


@pytest.mark.gpu
def test_a_result_of_more_than_two_billion_elements():
    cupy = pytest.importorskip("cupy")
    m, n = 2**16 + 3, 2**15
    if cupy.cuda.Device().mem_info[0] < 3 * m * n:
        pytest.skip("the card has too little free memory")
    a, b, _ = operands(m, 1, 8, np.float16)
    c = cupy.zeros((m, n), np.float16)
    cupy.cuda.Device().synchronize()
    wide = np.repeat(b, n, axis=1)
    EVERYTHING.call(named("gemm", np.float16), a, wide, Pointer(c.data.ptr), m, n, 8, 1, 0)
    exact, error = product(a, b)
    assert_close(c[:, -1:].get(), exact, absolute=error)
