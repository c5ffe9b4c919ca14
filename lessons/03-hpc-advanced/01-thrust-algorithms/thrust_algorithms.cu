// thrust-algorithms: summarise n readings with Thrust. You need no kernel of your own.
//
//   rms       the square root of the mean of the squares
//   outliers  the readings whose magnitude is above `limit`, from the highest value to the lowest
//   count     how many of them there are
//
//   `readings` and `outliers` are n floats each, in device memory, and n is at least 1. Leave the
//   rest of `outliers` as it is. The results are complete when the function returns.
//
// Graded: the right answer, with no memory fault and no race. At n = 65,536, with 1% of outliers:
//
//   bytes of scratch memory, Thrust's own included            at most 65,536
//   global bytes moved, over two passes over the readings     at most 1.75
//
// Thrust is slow to compile: allow half a minute for a grading.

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

Summary summarize(const float* readings, int n, float limit, float* outliers) {
  // TODO: Add up the squares, without storing them anywhere.

  // TODO: Copy the outliers, and sort them.

  return {0.0f, 0};
}

}  // namespace hpc
