// Tensor and the core headers as C++ code uses them. test_tensor.py calls each function.
#pragma once

#include "tensorcraft/core/convert.hpp"
#include "tensorcraft/memory/aligned_vector.hpp"
#include "tensorcraft/memory/tensor.hpp"

#define EXPECT(...) TC_REQUIRE((__VA_ARGS__), #__VA_ARGS__)

namespace tensorcraft {

using Sizes = std::vector<size_t>;

static_assert(TC_CPP17 && TC_HAS_FP16 && TC_HAS_BF16 && TC_HAS_FP8 && TC_HAS_WMMA);
static_assert(TC_CUDA_VERSION / 1000 == __CUDACC_VER_MAJOR__);
static_assert(is_half_v<const __half> && !is_half_v<__nv_bfloat16> && !is_bfloat16_v<__half>);
static_assert(is_floating_point_v<__nv_bfloat16> && !is_floating_point_v<int>);
static_assert(is_numeric_v<int> && is_numeric_v<__half> && !is_numeric_v<float*>);
static_assert(alignof(float4_aligned) == 16 && sizeof(half8_aligned) == 16);
static_assert(ceil_div(0, 4) == 0 && ceil_div(8, 4) == 2 && ceil_div(INT32_MAX, 2) == 1 << 30);
static_assert(!std::is_copy_constructible_v<Tensor<float>>);

template <typename T>
void values_survive_the_trip(cudaStream_t stream) {
  const auto all_equal = [&](const Tensor<T>& tensor, float wanted) {
    for (const T value : tensor.to_host(stream)) EXPECT(to_float(value) == wanted);
  };
  Tensor<T> tensor{3, 87};
  std::vector<T> sent;
  for (int i = 0; i < 3 * 87; ++i) sent.push_back(from_float<T>(i - 130));
  tensor.copy_from_host(sent.data(), stream);

  const Tensor<T> copy = tensor.clone(stream);
  tensor.fill(from_float<T>(2.5f), stream);
  all_equal(tensor, 2.5f);
  tensor.zero(stream);
  all_equal(tensor, 0.0f);

  std::vector<T> received(sent.size());
  copy.copy_to_host(received.data(), stream);
  for (int i = 0; i < 3 * 87; ++i) EXPECT(to_float(received[i]) == i - 130);
}

inline void shapes_follow_pytorch(cudaStream_t) {
  const Tensor<__half> box(Sizes{2, 3, 5});
  EXPECT(box.ndim() == 3 && box.size() == 30 && box.bytes() == 60);
  EXPECT(box.shape() == Sizes{2, 3, 5} && box.strides() == Sizes{15, 5, 1});
  EXPECT(is_aligned<16>(box.data()) && !is_aligned<16>(box.data(), box.data() + 1));

  const Tensor<float> scalar(Sizes{});
  EXPECT(scalar.ndim() == 0 && scalar.size() == 1 && scalar.clone().size() == 1);

  Tensor<float> empty{4, 0};
  empty.fill(1.0f);
  empty.zero();
  EXPECT(empty.data() == nullptr && empty.to_host().empty());
  EXPECT(empty.clone().shape() == Sizes{4, 0});
}

inline void moves_hand_over_the_memory(cudaStream_t) {
  Tensor<float> first{2, 3}, third{7};
  const float* memory = first.data();
  Tensor<float> second(std::move(first));
  third = std::move(second);
  EXPECT(third.data() == memory && third.strides() == Sizes{3, 1});
  for (const Tensor<float>* left : {&first, &second}) {
    EXPECT(left->data() == nullptr && left->size() == 0 && left->ndim() == 0);
    EXPECT(left->clone().size() == 0);
  }
}

inline void scratch_outlives_its_object(float* output, cudaStream_t stream) {
  EXPECT(StreamScratch<float>(0, stream).data() == nullptr && multiprocessor_count() > 0);
  const StreamScratch<float> scratch(5, stream);
  tensorcraft::detail::fill_tensor<<<1, 32, 0, stream>>>(scratch.data(), scratch.size(), 4.0f);
  TC_CUDA_CHECK(
      cudaMemcpyAsync(output, scratch.data(), scratch.bytes(), cudaMemcpyDeviceToDevice, stream));
}

inline void scratch_in_a_graph(float* output, cudaStream_t stream) {
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  TC_CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  scratch_outlives_its_object(output, stream);
  TC_CUDA_CHECK(cudaStreamEndCapture(stream, &graph));
  TC_CUDA_CHECK(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
  for (int replay = 0; replay < 2; ++replay) TC_CUDA_CHECK(cudaGraphLaunch(runnable, stream));
  TC_CUDA_CHECK(cudaStreamSynchronize(stream));
  TC_CUDA_CHECK(cudaGraphExecDestroy(runnable));
  TC_CUDA_CHECK(cudaGraphDestroy(graph));
}

inline void construct(size_t rows, size_t cols, cudaStream_t) { Tensor<float> tensor{rows, cols}; }

inline void copy_from_null(cudaStream_t) { Tensor<float>{3}.copy_from_host(nullptr); }

inline void check_status(int status, cudaStream_t) {
  TC_CUDA_CHECK(static_cast<cudaError_t>(status));
}

}  // namespace tensorcraft
