// Thrust's radix sort on plain keys, and its merge sort under a comparator.
#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cstdio>
#include <vector>

struct ByLastDigit {
  __host__ __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

int main() {
  const int n = 6000;
  std::vector<int> host(n), result(n);
  for (int i = 0; i < n; ++i) host[i] = i * 2654435761u >> 8;
  thrust::device_vector<int> keys(host.begin(), host.end()), origin(n);
  thrust::sort(keys.begin(), keys.end());
  thrust::copy(keys.begin(), keys.end(), result.begin());
  std::sort(host.begin(), host.end());
  printf("agrees %d, median %d\n", host == result, result[n / 2]);
  thrust::sequence(origin.begin(), origin.end());
  thrust::stable_sort_by_key(keys.begin(), keys.end(), origin.begin(), ByLastDigit());
  for (int i = 0; i < n; i += 1300) printf("%d from %d\n", (int)keys[i], (int)origin[i]);
}
