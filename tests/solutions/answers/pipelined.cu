// 64 x 64 x 16 tiles through a ring of STAGES buffers, one float to a copy. The copies are
// cuda::pipeline's, for a thread or for the BLOCK, or with ZERO_FILL the primitives that can pad.

#ifdef ZERO_FILL
#include <cuda_pipeline.h>
#else
#include <cooperative_groups.h>

#include <cuda/pipeline>
#endif

namespace sgemm {

__global__ void multiply(const float* A, const float* B, float* C, int M, int N, int K, float alpha,
                         float beta) {
  __shared__ float As[STAGES][16][64], Bs[STAGES][16][64];
#if defined(BLOCK)
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, STAGES> state;
  auto pipe = cuda::make_pipeline(cooperative_groups::this_thread_block(), &state);
#elif !defined(ZERO_FILL)
  auto pipe = cuda::make_pipeline();
#endif
  auto copy = [&](float& to, const float* matrix, int index, bool inside) {
#ifdef ZERO_FILL
    __pipeline_memcpy_async(&to, inside ? matrix + index : matrix, 4, inside ? 0 : 4);
#else
    if (inside) cuda::memcpy_async(&to, matrix + index, sizeof(float), pipe);
    if (!inside) to = 0;
#endif
  };
  int tx = threadIdx.x, ty = threadIdx.y, top = blockIdx.y * 64, left = blockIdx.x * 64;
  auto fetch = [&](int step) {
    for (int q = 0; q < 64; q += 16) {
      int y = top + q + ty, x = left + q + tx, base = step * 16;
      copy(As[step % STAGES][tx][q + ty], A, y * K + base + tx, y < M && base + tx < K);
      copy(Bs[step % STAGES][ty][q + tx], B, (base + ty) * N + x, x < N && base + ty < K);
    }
  };

  float acc[4][4] = {};
  for (int step = 0, fetched = 0, steps = (K + 15) / 16; step < steps; step++) {
#ifdef ZERO_FILL
    for (; fetched < step + STAGES; fetched++) {
      fetch(fetched);
      __pipeline_commit();
    }
    __pipeline_wait_prior(STAGES - 1);
#else
    for (; fetched < steps && fetched < step + STAGES; fetched++) {
      pipe.producer_acquire();
      fetch(fetched);
      pipe.producer_commit();
    }
    pipe.consumer_wait();
#endif
#ifndef BLOCK
    __syncthreads();
#endif
    for (int p = 0; p < 16; p++) {
      for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 4; j++) {
          acc[i][j] += As[step % STAGES][p][4 * ty + i] * Bs[step % STAGES][p][4 * tx + j];
        }
      }
    }
#ifndef BLOCK
    __syncthreads();
#endif
#ifndef ZERO_FILL
    pipe.consumer_release();
#endif
  }
  for (int i = 0; i < 4; i++) {
    for (int j = 0; j < 4; j++) {
      int y = top + 4 * ty + i, x = left + 4 * tx + j;
      if (y < M && x < N) C[y * N + x] = alpha * acc[i][j] + beta * C[y * N + x];
    }
  }
}

void launch(const float* A, const float* B, float* C, int M, int N, int K, float alpha, float beta,
            cudaStream_t stream) {
  dim3 grid((N + 63) / 64, (M + 63) / 64);
  multiply<<<grid, dim3(16, 16), 0, stream>>>(A, B, C, M, N, K, alpha, beta);
}

}  // namespace sgemm
