// A buffer passed by value is freed by the copy's destructor, then used again.
#include <cstdio>

struct Buffer {
  int* data;
  explicit Buffer(int n) { cudaMalloc(&data, n * sizeof(int)); }
  ~Buffer() { cudaFree(data); }
};

__global__ void increment(const int* in, int* out) {
  out[threadIdx.x] = in[threadIdx.x] + 1;  // finding: invalid-pointer
}

#ifdef FIXED
void clear(Buffer& buffer) { cudaMemset(buffer.data, 0, 32 * sizeof(int)); }
#else
void clear(Buffer buffer) { cudaMemset(buffer.data, 0, 32 * sizeof(int)); }
#endif

int main() {
  Buffer in(32), out(32);
  clear(in);
  increment<<<1, 32>>>(in.data, out.data);
  int host[32] = {};
  cudaMemcpy(host, out.data, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d\n", host[31]);
}
