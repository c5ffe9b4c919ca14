import numpy as np
import pytest

from academy.problems.values import poisoned, signed, sum_tolerance
from tensorcraft_ops.native import Library, Pointer
from tests.tensorcraft.support import assert_close, each_type, for_each_type, named

pytestmark = pytest.mark.slow

# Two calls in a row use the same shared memory, so a missing barrier is a race.
TWICE = """
template <typename T, typename Op>
__global__ void twice(const T* in, T* out) {
  out[threadIdx.x] = block_reduce(in[threadIdx.x], Op{});
  out[blockDim.x + threadIdx.x] = block_reduce(in[blockDim.x + threadIdx.x], Op{});
  out[2 * blockDim.x + threadIdx.x] = warp_reduce(in[threadIdx.x], Op{});
}

template <typename T, typename Op>
void in_block(const T* in, T* out, int threads, cudaStream_t stream) {
  twice<T, Op><<<1, threads, 0, stream>>>(in, out);
}
"""
LIBRARY = Library(
    ["tensorcraft/kernels/reduce.hpp"],
    {**for_each_type("reduce_sum"), "sum": "in_block<int, Sum>", "max": "in_block<float, Max>"},
    code=TWICE,
)


@pytest.mark.parametrize("threads", [32, 64, 96, 224, 1024])
@pytest.mark.parametrize(("name", "dtype"), [("sum", np.int32), ("max", np.float32)])
def test_every_thread_gets_the_result(name, dtype, threads):
    x = np.random.default_rng(threads).integers(-9999, -1, (2, threads)).astype(dtype)
    out = poisoned(3, threads, dtype=dtype)
    LIBRARY.call(name, x, out, threads)
    combine = getattr(np, name)
    assert (out.data[:2] == combine(x, axis=1, keepdims=True)).all()
    assert (out.data[2] == combine(x[0].reshape(-1, 32), axis=1).repeat(32)).all()


@each_type
@pytest.mark.parametrize("misalign", [False, True])
@pytest.mark.parametrize("n", [1, 7, 1031, 70_003])
def test_sum(dtype, misalign, n):
    x, out = signed(np.random.default_rng(n), n).astype(dtype), poisoned(1)
    LIBRARY.call(named("reduce_sum", dtype), x, out, n, misalign=misalign)
    wide = x.astype(np.float64)
    assert_close(out.data, [wide.sum()], absolute=sum_tolerance(n) * np.linalg.norm(wide))


def test_halves_are_added_in_float():
    out = poisoned(1)
    LIBRARY.call("reduce_sum<__half>", np.full(1000, 60_000, np.float16), out, 1000)
    assert out.data[0] == 60_000_000


def test_an_empty_sum_is_zero():
    out = poisoned(1)
    LIBRARY.call("reduce_sum<float>", None, out, 0)
    assert out.data[0] == 0


def test_a_null_pointer_throws():
    with pytest.raises(RuntimeError, match="null"):
        LIBRARY.call("reduce_sum<float>", None, poisoned(1), 3)


@pytest.mark.gpu
def test_past_two_to_the_31():
    cupy = pytest.importorskip("cupy")
    x, out = cupy.zeros(2**31 + 11, np.float16), poisoned(1)
    x[5], x[2**31 + 1], x[-1] = 1, 2, 4
    cupy.cuda.Device().synchronize()
    LIBRARY.call("reduce_sum<__half>", Pointer(x.data.ptr), out, x.size)
    assert out.data[0] == 7
