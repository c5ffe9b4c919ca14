// A 16 x 8 product over K = 32, with fragments that ldmatrix takes from shared memory.
#include <cuda_fp16.h>

#include <cstdint>
#include <cstdio>

constexpr int kK = 32;

__global__ void product(const half* a, const half* b, float* c) {
  __shared__ __align__(16) half as[16][kK + 8], bs[kK][8];
  const int lane = threadIdx.x;
  for (int i = lane; i < 16 * kK; i += 32) as[i / kK][i % kK] = a[i];
  reinterpret_cast<int4*>(bs)[lane] = reinterpret_cast<const int4*>(b)[lane];
  __syncwarp();
  float d[4] = {};
  for (int k = 0; k < kK; k += 16) {
    uint32_t x[4], y[2];
    uint32_t a_row = __cvta_generic_to_shared(&as[lane % 16][k + lane / 16 * 8]);
    uint32_t b_row = __cvta_generic_to_shared(&bs[k + lane % 16][0]);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                 : "r"(a_row)
                 : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
                 : "=r"(y[0]), "=r"(y[1])
                 : "r"(b_row)
                 : "memory");
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  }
  for (int i = 0; i < 4; ++i) c[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = d[i];
}

int main() {
  half ha[16 * kK], hb[kK * 8], *a, *b;
  float hc[16 * 8], *c;
  for (int i = 0; i < 16 * kK; ++i) ha[i] = i % 13 - 6;
  for (int i = 0; i < kK * 8; ++i) hb[i] = i % 5 - 1;
  cudaMalloc(&a, sizeof ha);
  cudaMalloc(&b, sizeof hb);
  cudaMalloc(&c, sizeof hc);
  cudaMemcpy(a, ha, sizeof ha, cudaMemcpyHostToDevice);
  cudaMemcpy(b, hb, sizeof hb, cudaMemcpyHostToDevice);
  product<<<1, 32>>>(a, b, c);
  cudaMemcpy(hc, c, sizeof hc, cudaMemcpyDeviceToHost);
  int wrong = 0;
  for (int i = 0; i < 16 * 8; ++i) {
    float sum = 0;
    for (int k = 0; k < kK; ++k) sum += (float)ha[i / 8 * kK + k] * (float)hb[k * 8 + i % 8];
    wrong += hc[i] != sum;
  }
  printf("wrong %d, corners %g %g\n", wrong, hc[0], hc[127]);
}
