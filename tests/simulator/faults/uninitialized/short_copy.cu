// The copy's size is in elements, so most of the indices never reach the device.
#include <cstdio>

__global__ void gather(const int* indices, int* table) {
  int index = indices[threadIdx.x];           // finding: uninitialized
  atomicAdd(&table[index & 7], threadIdx.x);  // related
}

int main() {
  const int n = 64;
  int host[n], *indices, *table;
  for (int i = 0; i < n; i++) host[i] = i;
  cudaMalloc(&indices, sizeof host);
  cudaMalloc(&table, 8 * sizeof(int));
  cudaMemset(table, 0, 8 * sizeof(int));
#ifdef FIXED
  cudaMemcpy(indices, host, n * sizeof(int), cudaMemcpyHostToDevice);
#else
  cudaMemcpy(indices, host, n, cudaMemcpyHostToDevice);
#endif
  gather<<<1, n>>>(indices, table);
  cudaMemcpy(host, table, 8 * sizeof(int), cudaMemcpyDeviceToHost);
  printf("%d %d\n", host[0], host[7]);
}
