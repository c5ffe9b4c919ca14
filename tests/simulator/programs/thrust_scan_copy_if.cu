// Thrust's single-pass algorithms, over enough items to need several tiles.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/scan.h>
#include <thrust/sequence.h>
#include <thrust/set_operations.h>
#include <thrust/unique.h>

#include <cstdio>

struct is_even {
  __host__ __device__ bool operator()(int x) const { return x % 2 == 0; }
};

int main() {
  const int n = 20000;
  thrust::host_vector<int> host(n);
  for (int i = 0; i < n; ++i) host[i] = i / 3 * 31 % 17;
  thrust::device_vector<int> in = host, out(n);
  thrust::inclusive_scan(in.begin(), in.end(), out.begin());
  host = out;
  printf("inclusive %d %d %d\n", host[3], host[n / 2], host[n - 1]);
  thrust::exclusive_scan(in.begin(), in.end(), out.begin(), 1000);
  host = out;
  printf("exclusive %d %d %d\n", host[3], host[n / 2], host[n - 1]);
  out.erase(thrust::copy_if(in.begin(), in.end(), out.begin(), is_even()), out.end());
  printf("even %zu, last %d\n", out.size(), (int)out.back());
  out.erase(thrust::unique(out.begin(), out.end()), out.end());
  printf("runs %zu, second %d\n", out.size(), (int)out[1]);
  thrust::sequence(in.begin(), in.end());
  out.resize(n);
  const auto end = thrust::set_intersection(in.begin(), in.begin() + 5000, in.begin() + 100,
                                            in.begin() + 9000, out.begin());
  printf("common %d\n", (int)(end - out.begin()));
}
