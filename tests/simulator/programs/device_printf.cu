// The formats of device printf, and an assertion that holds.
#include <cassert>
#include <cstdio>

__global__ void formats(int n, float x, const char* text) {
  assert(n == -42);
  printf("no arguments, 100%%\n");
  printf("[%d] [%5d] [%-5d] [%05d] [%+d] [% d] [%i]\n", n, n, n, n, -n, -n, n);
  printf("[%u] [%x] [%#X] [%o] [%hd] [%c]\n", n, n, 255, 8, (short)n, 'a' - n / 10);
  printf("[%ld] [%lld] [%llu] [%016llx]\n", (long)n, n * 10000000000ll, ~0ull, 0xabcdefull << 20);
  printf("[%f] [%.2f] [%10.3f] [%e] [%G] [%g] [%a]\n", x, x, -x, x * 1e10, x * 1e-10, x, x);
  printf("[%f] [%f] [%.0f]\n", x / (n + 42), -x / (n + 42), 2.5);
  printf("[%s] [%8s] [%-8s] [%.3s]\n", text, "right", "left", "truncated");
  printf("%c %f %d %lld %d %s\n", 'x', 1.5, 2, 3ll, 4, n < 0 ? "negative" : "positive");
}

__global__ void take_turns() {
  for (int turn = 0; turn < blockDim.x; turn += 21) {
    if (threadIdx.x == turn) printf("thread %d of %d\n", threadIdx.x, blockDim.x);
    __syncthreads();
  }
}

int main() {
  char* text;
  cudaMalloc(&text, 8);
  cudaMemcpy(text, "on card", 8, cudaMemcpyHostToDevice);
  printf("before\n");
  formats<<<1, 1>>>(-42, 3.14159f, text);
  take_turns<<<1, 64>>>();
  cudaDeviceSynchronize();
  printf("after\n");
}
