// Recursive and non-inlined device functions, passing structs and pointers to locals.
#include <cstdio>

struct Range {
  int low, high;
  long long sum;
};

__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__device__ __noinline__ void exchange(int* a, int* b) {
  int t = *a;
  *a = *b;
  *b = t;
}

__device__ void quicksort(int* v, int n) {
  if (n < 2) return;
  int split = 0;
  for (int i = 0; i < n - 1; ++i)
    if (v[i] < v[n - 1]) exchange(&v[i], &v[split++]);
  exchange(&v[split], &v[n - 1]);
  quicksort(v, split);
  quicksort(v + split + 1, n - split - 1);
}

__device__ __noinline__ Range summarise(const int* sorted, int n, Range r) {
  for (int i = 0; i < n; ++i) r.sum += (long long)sorted[i] * (i + 1);
  return {sorted[0], sorted[n - 1], r.sum};
}

__global__ void work(Range* out) {
  __shared__ int shared[40][10];
  int local[10], t = threadIdx.x;
  int* v = t % 2 ? local : shared[t];
  for (int i = 0; i < 10; ++i) v[i] = (t + 3) * (i + 5) * 37 % 101;
  quicksort(v, 10);
  out[t] = summarise(v, 10, {0, 0, fibonacci(t % 12)});
}

int main() {
  cudaDeviceSetLimit(cudaLimitStackSize, 4096);
  Range host[40], *out;
  cudaMalloc(&out, sizeof host);
  work<<<1, 40>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  for (int t = 0; t < 40; t += 3)
    printf("%2d: %d..%d %lld\n", t, host[t].low, host[t].high, host[t].sum);
}
