"""-G's device code runs inside the optimised build's host code."""

import pytest

from tests.simulator.running import run, saved

# Each name that nvcc makes private to the file must be one that the host asks for.
PROGRAM = """
namespace {
__device__ int sum;
__constant__ int step = 3;
__managed__ int managed;
template <typename F>
__global__ void apply(F f, int* out) {
  sum += f(step);
  managed = 1;
#ifdef __CUDACC_DEBUG__
  out[sum] = 0;
#endif
}
}
int main() {
  int *out, first = 2;
  cudaMalloc(&out, sizeof *out);
  cudaMemcpyToSymbol(sum, &first, sizeof first);
  apply<<<1, 1>>>([=] __host__ __device__(int x) { return x * first; }, out);
  return cudaDeviceSynchronize() != cudaSuccess || managed != 1;
}
"""


@pytest.mark.slow
def test_private_kernels_and_variables_are_found():
    assert run(saved(PROGRAM)).summary == []
    (finding,) = run(saved(PROGRAM), debug=True).findings
    assert (finding.kind, finding.line) == ("out-of-bounds", 11)
    assert "out[8]" in finding.message
