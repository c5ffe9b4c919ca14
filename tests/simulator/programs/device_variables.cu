// __device__ variables: initialisers, pointers between them, and access from the host.
#include <cstdio>

struct Settings {
  short gain;
  double offset;
  char name[6];
};

__device__ int table[8] = {2, 3, 5, 7, 11};
__device__ int* cursor = &table[2];
__device__ const char* greeting = "hello";
__device__ Settings settings = {-3, 0.5, "first"};
__device__ double results[8];

__device__ int next_call() {
  static int calls = 0;
  return ++calls;
}

__global__ void compute() {
  results[threadIdx.x] = table[threadIdx.x] * settings.gain + settings.offset;
}

__global__ void advance() {
  printf("%s %s: call %d sees %d\n", greeting, settings.name, next_call(), *cursor++);
}

int main() {
  for (int round = 0; round < 2; ++round) {
    compute<<<1, 8>>>();
    advance<<<1, 1>>>();
    cudaDeviceSynchronize();
    double host[8];
    cudaMemcpyFromSymbol(host, results, sizeof host);
    for (double v : host) printf("%g ", v);
    printf("\n");
    Settings changed = {10, -0.25, "again"};
    cudaMemcpyToSymbol(settings, &changed, sizeof changed);
    void* address;
    size_t size;
    cudaGetSymbolAddress(&address, table);
    cudaGetSymbolSize(&size, table);
    cudaMemset(address, 0xff, size / 4);
  }
}
