// The root mean square of some readings, and their outliers in order, with no kernel of our own.

#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/sort.h>
#include <thrust/transform_reduce.h>

#include <cmath>
#include <cuda/std/functional>

namespace hpc {

struct Summary {
  float rms;
  int count;
};

struct Square {
  __host__ __device__ float operator()(float x) const { return x * x; }
};

struct Beyond {
  float limit;
  __host__ __device__ bool operator()(float x) const { return fabsf(x) > limit; }
};

// A raw pointer does not say where it points, so every call names its execution policy. Without
// one, Thrust would run on the host.
Summary summarize(const float* readings, int n, float limit, float* outliers) {
  // Each square goes from a register into the sum. The 0.0f also sets the type of that sum.
  const float sum_of_squares = thrust::transform_reduce(thrust::device, readings, readings + n,
                                                        Square{}, 0.0f, cuda::std::plus<float>{});

  // Filter first: sorting moves each element several times, so it should see as few as possible.
  float* end = thrust::copy_if(thrust::device, readings, readings + n, outliers, Beyond{limit});
  // Thrust knows this comparison and takes a radix sort. One of our own would get a merge sort.
  thrust::sort(thrust::device, outliers, end, cuda::std::greater<float>{});

  return {std::sqrt(sum_of_squares / n), static_cast<int>(end - outliers)};
}

}  // namespace hpc
