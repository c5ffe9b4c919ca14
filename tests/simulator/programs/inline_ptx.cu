// Inline PTX with scopes and labels, named barriers, and a zero-filling cp.async.
#include <cstdio>

__device__ unsigned triangle(unsigned n) {
  unsigned sum;
  asm("{\n.reg .pred more;\n.reg .u32 i;\nmov.u32 i, %1;\nmov.u32 %0, 0;\n"
      "AGAIN:\nadd.u32 %0, %0, i;\nsetp.ne.u32 more, i, 0;\n@more sub.u32 i, i, 1;\n@more bra "
      "AGAIN;\n}"
      : "=&r"(sum)
      : "r"(n));
  return sum;
}

__global__ void exchange(const unsigned* in, unsigned* out) {
  __shared__ __align__(16) unsigned tile[32][4];
  unsigned lane, below;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
  if (threadIdx.x >= 64) return;
  if (threadIdx.x >= 32) {
    unsigned target = __cvta_generic_to_shared(tile[lane]);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(in + 4 * lane),
                 "r"(lane % 5 * 4)
                 : "memory");
    asm volatile("cp.async.wait_all;" ::: "memory");
    asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    const unsigned* row = tile[31 - lane];
    out[lane] = row[0] + row[1] + row[2] + row[3] + triangle(lane) + triangle(__popc(below) / 2);
  }
}

int main() {
  unsigned host[128], *in, *out;
  for (int i = 0; i < 128; ++i) host[i] = 1000 * (i + 1);
  cudaMalloc(&in, sizeof host);
  cudaMalloc(&out, 32 * sizeof(unsigned));
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  exchange<<<1, 96>>>(in, out);
  cudaMemcpy(host, out, 32 * sizeof(unsigned), cudaMemcpyDeviceToHost);
  for (int lane = 0; lane < 32; lane += 3) printf("%u\n", host[lane]);
}
