// Structs whose padding and spare bits nobody writes, copied about whole.
#include <cstdio>

struct Reading {
  char unit;
  double value;
};
struct Tagged {
  char tag;
  int number;
};
struct Flags {
  unsigned low : 3, high : 7;
};

__global__ void fill(Reading* readings, Tagged* tagged, Flags* flags) {
  const int i = threadIdx.x;
  readings[i].unit = 'a' + i;
  readings[i].value = i * 0.5;
  Tagged own;
  own.tag = 'A' + i;
  own.number = i * i;
  tagged[i] = own;
  flags[i].low = i;
  flags[i].high = 3 * i;
}

__global__ void pick(const Reading* readings, const Flags* flags, Reading* picked) {
  const int i = threadIdx.x;
  picked[i] = readings[flags[i].low > 3 ? flags[i].high / 3 : 0];
}

int main() {
  Reading *readings, *picked, host_readings[16];
  Tagged *tagged, host_tagged[16];
  Flags* flags;
  cudaMalloc(&readings, sizeof host_readings);
  cudaMalloc(&picked, sizeof host_readings);
  cudaMalloc(&tagged, sizeof host_tagged);
  cudaMalloc(&flags, 16 * sizeof(Flags));
  fill<<<1, 16>>>(readings, tagged, flags);
  pick<<<1, 16>>>(readings, flags, picked);
  cudaMemcpy(host_readings, picked, sizeof host_readings, cudaMemcpyDeviceToHost);
  cudaMemcpy(host_tagged, tagged, sizeof host_tagged, cudaMemcpyDeviceToHost);
  for (int i : {2, 5, 15}) {
    printf("%c %.1f %c %d\n", host_readings[i].unit, host_readings[i].value, host_tagged[i].tag,
           host_tagged[i].number);
  }
}
