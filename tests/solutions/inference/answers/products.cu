// gemv, swiglu, gemv-int8 and batched-decode, as their hints have them: a warp for each row.

#include "mini_inference/kernel_tools.hpp"

namespace mini_inference {

#define WARP_PER_ROW(rows) <<<ceil_div(rows, 4), 128, 0, stream>>>
#define THIS_ROW(rows)                                       \
  const int lane = threadIdx.x % 32;                         \
  const std::size_t row = blockIdx.x * 4 + threadIdx.x / 32; \
  if (row >= static_cast<std::size_t>(rows)) return

const Pack* packed(const bf16* values) { return reinterpret_cast<const Pack*>(values); }

#if defined(GEMV)

__global__ void kernel(const Pack* weight, const Pack* x, float* y, int rows, int packs) {
  THIS_ROW(rows);
  float sum = 0.0f;
  for (int p = lane; p < packs; p += 32) sum += dot(widen(weight[row * packs + p]), widen(x[p]));
  sum = warp_sum(sum);
  if (lane == 0) y[row] = sum;
}

void gemv(const bf16* weight, const bf16* x, float* y, int rows, int cols, cudaStream_t stream) {
  kernel WARP_PER_ROW(rows)(packed(weight), packed(x), y, rows, cols / 8);
}

#elif defined(SWIGLU)

__device__ bf16 gated(float gate, float up) { return gate / (1.0f + expf(-gate)) * up; }

__global__ void elementwise(const float* gate_up, bf16* out, int width) {
  const float* row = gate_up + 2 * blockIdx.x * width;
  for (int i = threadIdx.x; i < width; i += blockDim.x) {
    out[blockIdx.x * width + i] = gated(row[i], row[width + i]);
  }
}

void silu_multiply(const float* gate_up, bf16* out, int tokens, int width, cudaStream_t stream) {
  elementwise<<<tokens, 1024, 0, stream>>>(gate_up, out, width);
}

__global__ void kernel(const Pack* weight, const Pack* x, bf16* out, int width, int packs) {
  THIS_ROW(width);
  float gate = 0.0f, up = 0.0f;
  for (int p = lane; p < packs; p += 32) {
    const Floats inputs = widen(x[p]);
    gate += dot(widen(weight[row * packs + p]), inputs);
    up += dot(widen(weight[(width + row) * packs + p]), inputs);
  }
  const bf16 result = gated(warp_sum(gate), warp_sum(up));
  if (lane == 0) out[row] = result;
}

void swiglu(const bf16* weight, const bf16* x, bf16* out, int width, int cols,
            cudaStream_t stream) {
  kernel WARP_PER_ROW(width)(packed(weight), packed(x), out, width, cols / 8);
}

#elif defined(GEMV_INT8)

struct alignas(16) Run {
  std::int8_t at[16];
};

__global__ void elementwise(const std::int8_t* weight, const float* scales, bf16* out, int cols) {
  const int i = blockIdx.y * blockDim.x + threadIdx.x, at = blockIdx.x * cols + i;
  if (i < cols) out[at] = scales[blockIdx.x] * weight[at];
}

void dequantize(const std::int8_t* weight, const float* scales, bf16* out, int rows, int cols,
                cudaStream_t stream) {
  elementwise<<<dim3(rows, ceil_div(cols, 128)), 128, 0, stream>>>(weight, scales, out, cols);
}

__global__ void kernel(const Run* weight, const float* scales, const Pack* x, float* y, int rows,
                       int runs) {
  THIS_ROW(rows);
  float sum = 0.0f;
  for (int r = lane; r < runs; r += 32) {
    const Run run = weight[row * runs + r];
    const Floats low = widen(x[2 * r]), high = widen(x[2 * r + 1]);
    for (int i = 0; i < 8; ++i) sum += run.at[i] * low.at[i] + run.at[8 + i] * high.at[i];
  }
  sum = warp_sum(sum);
  if (lane == 0) y[row] = scales[row] * sum;
}

void gemv_int8(const std::int8_t* weight, const float* scales, const bf16* x, float* y, int rows,
               int cols, cudaStream_t stream) {
  const auto* runs = reinterpret_cast<const Run*>(weight);
  kernel WARP_PER_ROW(rows)(runs, scales, packed(x), y, rows, cols / 16);
}

#elif defined(BATCHED_DECODE)

__global__ void kernel(const Pack* weight, const Pack* x, const int* ends, float* y, int sequences,
                       int rows, int packs) {
  THIS_ROW(rows);
  float sums[32] = {};
  for (int p = lane; p < packs; p += 32) {
    const Floats weights = widen(weight[row * packs + p]);
#pragma unroll
    for (int s = 0; s < 32; ++s) {
      if (s < sequences) sums[s] += dot(weights, widen(x[(ends[s] - 1) * packs + p]));
    }
  }
#pragma unroll
  for (int s = 0; s < 32; ++s) {
    if (s >= sequences) continue;
    const float sum = warp_sum(sums[s]);
    if (lane == 0) y[s * rows + row] = sum;
  }
}

void batched_gemv(const bf16* weight, const bf16* x, const int* ends, float* y, int sequences,
                  int rows, int cols, cudaStream_t stream) {
  kernel WARP_PER_ROW(rows)(packed(weight), packed(x), ends, y, sequences, rows, cols / 8);
}

#endif

}  // namespace mini_inference
