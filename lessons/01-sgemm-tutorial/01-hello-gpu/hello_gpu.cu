// hello-gpu: a whole CUDA program. It allocates, copies, launches a kernel and copies back.
//
// Each argument is an integer x with |x| <= 40000 (no arguments: 1 to 8). The program prints
// "Hello from the GPU!" and then one line "X squared is Y" for each, computed by a kernel.
//
// This one is already solved. Read it, then break it and see what the grader says.
// Graded: the output, and that the kernel stays inside its arrays.

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "cuda_academy/cuda_academy.hpp"

namespace sgemm {

constexpr int kThreadsPerBlock = 128;
constexpr int kLargestInput = 40000;  // Its square still fits an int.

// __global__ marks a kernel: the CPU launches it, and many GPU threads each run all of it.
__global__ void square(const int* numbers, int* squares, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  // Threads come in whole blocks, so the last block may have more threads than numbers.
  if (i < count) squares[i] = numbers[i] * numbers[i];
}

std::vector<int> square_on_gpu(const std::vector<int>& numbers) {
  const int count = static_cast<int>(numbers.size());

  // The GPU has its own memory. A kernel cannot read the vector, so it gets a copy.
  cuda_academy::DeviceBuffer<int> device_numbers(count);  // cudaMalloc now, cudaFree on return.
  cuda_academy::DeviceBuffer<int> device_squares(count);
  const size_t bytes = device_numbers.bytes();
  CUDA_CHECK(cudaMemcpy(device_numbers.data(), numbers.data(), bytes, cudaMemcpyHostToDevice));

  const int blocks = cuda_academy::ceil_div(count, kThreadsPerBlock);
  square<<<blocks, kThreadsPerBlock>>>(device_numbers.data(), device_squares.data(), count);
  CUDA_CHECK(cudaGetLastError());  // A refused launch is silent unless you ask.

  // The launch returned at once. This copy waits until the kernel has finished.
  std::vector<int> squares(count);
  CUDA_CHECK(cudaMemcpy(squares.data(), device_squares.data(), bytes, cudaMemcpyDeviceToHost));
  return squares;
}

int parse_number(const char* text) {
  char* end = nullptr;
  const long number = std::strtol(text, &end, 10);
  if (end == text || *end != '\0' || number < -kLargestInput || number > kLargestInput) {
    const std::string limit = std::to_string(kLargestInput);
    throw std::runtime_error("'" + std::string(text) + "' is not an integer from -" + limit +
                             " to " + limit);
  }
  return static_cast<int>(number);
}

}  // namespace sgemm

int main(int argc, char** argv) {
  try {
    std::vector<int> numbers;
    for (int i = 1; i < argc; ++i) numbers.push_back(sgemm::parse_number(argv[i]));
    if (numbers.empty()) numbers = {1, 2, 3, 4, 5, 6, 7, 8};

    const std::vector<int> squares = sgemm::square_on_gpu(numbers);

    std::printf("Hello from the GPU!\n");
    for (size_t i = 0; i < numbers.size(); ++i) {
      std::printf("%d squared is %d\n", numbers[i], squares[i]);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
