import pytest

from academy.simulator.declarations import declared_shape, parameter_names

SOURCE = """
#define TILE 16  // per side
constexpr int kPad = 1, kWide = TILE * 2 + kPad;
__shared__ float a[TILE][kWide], b[4];
using Tile = float[TILE][4];
__shared__ __align__(16) Tile stages[2];
template <int kRows> __global__ void f() { __shared__ float c[kRows][4]; }
__global__ void g() { __shared__ float d[2][8]; }
__global__ void h() { __shared__ float d[8][2]; }
"""


@pytest.mark.parametrize(
    ("name", "size", "shape"),
    [
        ("a", 16 * 33 * 4, (16, 33)),
        ("b", 16, (4,)),
        ("stages", 512, (2, 16, 4)),
        pytest.param("a", 100, (), id="another size"),
        pytest.param("c", 64, (), id="a template argument"),
        pytest.param("d", 64, (), id="two candidates"),
    ],
)
def test_extents_are_given_only_when_certain(name, size, shape):
    assert declared_shape(SOURCE, name, size) == shape


KERNELS = """
__global__ void add(const float*, int);
template <class T> __global__ void __launch_bounds__(64) add(const T* __restrict__ a,  // in, n
    Pair<int, T> pair, float out[], int n = 4) {}
__global__ void twice(int* x) {}
__global__ void twice(float* y) {}
"""


def test_parameters_are_named_only_when_certain():
    assert parameter_names(KERNELS, "space::add<float>", 4) == ("a", "pair", "out", "n")
    assert parameter_names(KERNELS, "add", 3) == ()
    assert parameter_names(KERNELS, "twice", 1) == ()
