// An int is read straight out of a byte stream, after a one-byte tag.
#include <cstdio>
#include <cstring>

__global__ void unpack(const unsigned char* records, int* values) {
  const unsigned char* payload = records + threadIdx.x * 5 + 1;
#ifdef FIXED
  int value;
  memcpy(&value, payload, sizeof value);
#else
  int value = *(const int*)payload;  // finding: misaligned
#endif
  values[threadIdx.x] = value;
}

int main() {
  unsigned char bytes[40] = {}, *records;
  for (int i = 0; i < 8; i++) bytes[i * 5 + 1] = 10 * i;
  int host[8] = {}, *values;
  cudaMalloc(&records, sizeof bytes);
  cudaMalloc(&values, sizeof host);
  cudaMemcpy(records, bytes, sizeof bytes, cudaMemcpyHostToDevice);
  unpack<<<1, 8>>>(records, values);
  cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost);
  printf("%d\n", host[7]);
}
