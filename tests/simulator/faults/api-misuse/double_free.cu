// After a pointer is assigned instead of swapped, one buffer is freed twice.
#include <cstdio>
#include <utility>

int main() {
  float *current, *next;
  cudaMalloc(&current, 256);
  cudaMalloc(&next, 256);
#ifdef FIXED
  std::swap(current, next);
#else
  current = next;
#endif
  cudaFree(current);
  cudaFree(next);  // finding: api-misuse
  printf("done\n");
}
