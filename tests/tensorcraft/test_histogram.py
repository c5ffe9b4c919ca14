import numpy as np
import pytest

from academy.problems.values import poisoned
from tensorcraft_ops.native import Library, Pointer

pytestmark = pytest.mark.slow

LIBRARY = Library(["tensorcraft/kernels/histogram.hpp"], {"histogram": "histogram"})


def histogram(values, n, misalign=False):
    counts = poisoned(256, dtype=np.uint32)
    LIBRARY.call("histogram", values, counts, n, misalign=misalign)
    return counts.data


@pytest.mark.parametrize("misalign", [False, True])
@pytest.mark.parametrize("n", [1, 14, 15, 16, 31, 32, 40_009])
def test_counts_match_numpy_whatever_the_head_and_tail(n, misalign):
    values = np.random.default_rng(n).integers(0, 256, n, dtype=np.uint8)
    assert np.array_equal(histogram(values, n, misalign), np.bincount(values, minlength=256))


def test_no_input_clears_the_counts():
    assert not histogram(None, 0).any()


def test_bad_arguments_throw():
    with pytest.raises(RuntimeError, match="null"):
        histogram(None, 1)
    with pytest.raises(RuntimeError, match=r"below 2\^32"):
        histogram(np.zeros(1, np.uint8), 2**32)


@pytest.mark.gpu
def test_the_largest_input_fills_one_counter():
    import cupy

    n = 2**32 - 1
    if cupy.cuda.Device().mem_info[0] < 2 * n:
        pytest.skip("needs 8 GB free on the card")
    values = cupy.full(n, 200, np.uint8)
    cupy.cuda.Device().synchronize()
    assert histogram(Pointer(values.data.ptr), n).tolist() == [0] * 200 + [n] + [0] * 55
