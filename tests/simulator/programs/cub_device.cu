// CUB's device-wide algorithms, each called twice: for its scratch size, then to run.
#include <cstdio>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <vector>

template <typename Call>
void with_scratch(Call call) {
  void* scratch = nullptr;
  size_t bytes = 0;
  call(scratch, bytes);
  cudaMalloc(&scratch, bytes);
  call(scratch, bytes);
  cudaFree(scratch);
}

template <typename T>
T fetch(const T* device) {
  T value;
  cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

int main() {
  const int n = 9000;
  std::vector<short> host_keys(n);
  std::vector<int> host_values(n);
  for (int i = 0; i < n; ++i) host_keys[i] = i * 613 % 2003 - 1000, host_values[i] = i;
  short *keys, *sorted_keys;
  int *values, *out;
  cudaMalloc(&keys, n * sizeof(short));
  cudaMalloc(&sorted_keys, n * sizeof(short));
  cudaMalloc(&values, n * sizeof(int));
  cudaMalloc(&out, n * sizeof(int));
  cudaMemcpy(keys, host_keys.data(), n * sizeof(short), cudaMemcpyHostToDevice);
  cudaMemcpy(values, host_values.data(), n * sizeof(int), cudaMemcpyHostToDevice);
  with_scratch([&](void* p, size_t& b) { cub::DeviceReduce::Sum(p, b, values, out, n); });
  printf("sum %d\n", fetch(out));
  with_scratch([&](void* p, size_t& b) { cub::DeviceScan::ExclusiveSum(p, b, values, out, n); });
  printf("scan %d %d\n", fetch(out + 100), fetch(out + n - 1));
  with_scratch([&](void* p, size_t& b) {
    cub::DeviceRadixSort::SortPairs(p, b, keys, sorted_keys, values, out, n);
  });
  for (int i : {0, 1, n / 2, n - 1}) printf("%d from %d\n", fetch(sorted_keys + i), fetch(out + i));
}
