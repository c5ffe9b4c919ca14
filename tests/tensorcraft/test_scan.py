import numpy as np
import pytest

from academy.problems.base import Buffer
from academy.problems.values import poisoned
from tensorcraft_ops.native import Library, Pointer
from tests.tensorcraft.support import assert_close, each_type, for_each_type, named

pytestmark = pytest.mark.slow

CODE = """
__global__ void scan_block(const int* in, int* out) {
  const auto [before, total] = block_exclusive_scan(in[threadIdx.x]);
  out[threadIdx.x] = before;
  out[blockDim.x + threadIdx.x] = total;
  out[2 * blockDim.x + threadIdx.x] = warp_inclusive_scan(in[threadIdx.x]);
}

void in_block(const int* in, int* out, int threads, cudaStream_t stream) {
  scan_block<<<1, threads, 0, stream>>>(in, out);
}

void in_place(int* data, size_t n, cudaStream_t stream) { exclusive_scan(data, data, n, stream); }
"""
LIBRARY = Library(
    ["tensorcraft/kernels/scan.hpp"],
    {
        **for_each_type("exclusive_scan"),
        "int32": "exclusive_scan<int>",
        "int64": "exclusive_scan<long long>",
        "in_block": "in_block",
        "in_place": "in_place",
    },
    code=CODE,
)


def exclusive(x):
    return np.concatenate([[0], np.cumsum(x)[:-1]])


@pytest.mark.parametrize("threads", [32, 96, 1024])
def test_building_blocks(threads):
    x = np.random.default_rng(threads).integers(-99, 99, threads, dtype=np.int32)
    out = poisoned(3, threads, dtype=np.int32)
    LIBRARY.call("in_block", x, out, threads)
    assert (out.data[0] == exclusive(x)).all()
    assert (out.data[1] == x.sum()).all()
    assert (out.data[2] == x.reshape(-1, 32).cumsum(axis=1).ravel()).all()


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("misalign", [False, True])
@pytest.mark.parametrize("n", [1, 6, 8192, 20_003])
def test_integers_are_exact(dtype, misalign, n):
    x = np.random.default_rng(n).integers(0, np.iinfo(dtype).max // n, n, dtype=dtype)
    out = poisoned(n, dtype=dtype)
    LIBRARY.call(dtype, x, out, n, misalign=misalign)
    assert (out.data == exclusive(x)).all()


@each_type
@pytest.mark.parametrize("misalign", [False, True])
def test_floats_are_added_in_float(dtype, misalign):
    # These sums are exact in float, but in a 16-bit type they would stop growing.
    x = np.random.default_rng(0).integers(0, 4, 20_003).astype(dtype)
    out = poisoned(x.size, dtype=dtype)
    LIBRARY.call(named("exclusive_scan", dtype), x, out, x.size, misalign=misalign)
    assert_close(out.data, exclusive(x.astype(np.float64)))


@pytest.mark.parametrize("large", [1e30, np.inf])
def test_a_large_element_does_not_disturb_the_sums_before_it(large):
    x, out = np.ones(300, np.float32), poisoned(300)
    x[201] = large
    LIBRARY.call("exclusive_scan<float>", x, out, x.size)
    assert_close(out.data, exclusive(x.astype(np.float64)))


def test_in_place():
    x = np.arange(20_003, dtype=np.int32)
    data = Buffer(x.copy(), "inout")
    LIBRARY.call("in_place", data, x.size)
    assert (data.data == exclusive(x)).all()


def test_null_pointers_throw_unless_there_is_nothing_to_do():
    LIBRARY.call("int32", None, None, 0)
    with pytest.raises(RuntimeError, match="null"):
        LIBRARY.call("int32", None, None, 1)


@pytest.mark.gpu
def test_past_two_to_the_31():
    cupy = pytest.importorskip("cupy")
    x = cupy.zeros(2**31 + 11, np.int32)
    x[5], x[2**31 + 1] = 1, 2
    cupy.cuda.Device().synchronize()
    LIBRARY.call("in_place", Pointer(x.data.ptr), x.size)
    assert [int(x[i]) for i in (5, 6, 2**31 + 1, 2**31 + 2, -1)] == [0, 1, 1, 3, 3]
