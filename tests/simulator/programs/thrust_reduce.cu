// Thrust's transforms and reductions, with fancy iterators.
#include <thrust/count.h>
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/inner_product.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/sequence.h>
#include <thrust/transform_reduce.h>

#include <iostream>

struct Square {
  __host__ __device__ double operator()(int x) const { return double(x) * x; }
};

int main() {
  const int n = 12000;
  thrust::device_vector<int> x(n), y(n);
  thrust::sequence(x.begin(), x.end(), -100);
  auto first = thrust::make_counting_iterator(0);
  thrust::transform(first, first + n, y.begin(),
                    [] __host__ __device__(int i) { return i * 7919 % 12007; });
  y[5] = -1;
  std::cout << "sum " << thrust::reduce(x.begin(), x.end()) << '\n';
  std::cout << "dot " << thrust::inner_product(x.begin(), x.end(), y.begin(), 0LL) << '\n';
  double squares =
      thrust::transform_reduce(x.begin(), x.end(), Square(), 0.0, cuda::std::plus<double>());
  std::cout << "squares " << std::fixed << squares << '\n';
  auto largest = thrust::max_element(y.begin(), y.end());
  std::cout << "largest " << *largest << " at " << largest - y.begin() << '\n';
  std::cout << "negative " << thrust::count(y.begin(), y.end(), -1) << '\n';
}
