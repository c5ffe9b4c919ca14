// Every atomic function whose outcome does not depend on the order of threads.
#include <cstdio>

struct Totals {
  int add = 0, sub = 0, low = 1 << 30, high = -(1 << 30);
  unsigned inc = 0, dec = 0, all = ~0u, any = 0, parity = 0;
  float quarters = 0, largest = 0;
  int winners = 0;
  double halves = 0;
  unsigned long long wide = 0;
  int claimed = 0, padding = 0;
};

__device__ void atomicMaxFloat(float* address, float value) {
  int old = 0, assumed;
  do {
    assumed = old;
    old = atomicCAS((int*)address, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (old != assumed);
}

__global__ void update(Totals* t) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&t->add, i);
  atomicSub(&t->sub, 3);
  atomicMin(&t->low, i * 31 % 211 - 100);
  atomicMax(&t->high, i * 31 % 211 - 100);
  atomicInc(&t->inc, 16);
  atomicDec(&t->dec, 136);
  atomicAnd(&t->all, ~(1u << i % 20));
  atomicOr(&t->any, 1u << i % 24);
  atomicXor(&t->parity, i * 2654435761u);
  atomicAdd(&t->quarters, 0.25f);
  atomicAdd(&t->halves, i * 0.5);
  atomicAdd_system(&t->wide, (unsigned long long)i << 32);
  atomicMaxFloat(&t->largest, i % 77 * 1.5f);
  if (atomicExch(&t->claimed, 1) == 0) atomicAdd(&t->winners, 1);
}

int main() {
  Totals t, *device;
  cudaMalloc(&device, sizeof t);
  cudaMemcpy(device, &t, sizeof t, cudaMemcpyHostToDevice);
  update<<<5, 100>>>(device);
  cudaMemcpy(&t, device, sizeof t, cudaMemcpyDeviceToHost);
  printf("%d %d %d %d %u %u\n", t.add, t.sub, t.low, t.high, t.inc, t.dec);
  printf("%x %x %x %llx\n", t.all, t.any, t.parity, t.wide);
  printf("%g %g %g, %d winner\n", t.quarters, t.halves, t.largest, t.winners);
}
