/// Error checks. Every failure in TensorCraft is a `std::runtime_error`.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

/// Throws `std::runtime_error` if a CUDA runtime call fails. The message names the file, the line,
/// the call and the error.
#define TC_CUDA_CHECK(...) \
  ::tensorcraft::detail::check_status((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

/// Throws if the latest launch was refused. It does not wait for the kernel, so a fault inside the
/// kernel surfaces at a later call.
#define TC_CUDA_CHECK_LAST() TC_CUDA_CHECK(cudaGetLastError())

/// Throws `std::runtime_error` with the calling function's name and `message` unless `condition`
/// holds. Unlike `assert`, it stays in release builds.
#define TC_REQUIRE(condition, message) \
  ((condition) ? void() : ::tensorcraft::detail::refuse_arguments(__func__, message))

namespace tensorcraft::detail {

inline void check_status(cudaError_t status, const char* call, const char* file, int line) {
  if (status == cudaSuccess) return;
  // The runtime remembers the error. Left there, it would be blamed on the next sound launch.
  cudaGetLastError();
  throw std::runtime_error(std::string(file) + ":" + std::to_string(line) + ": " + call +
                           " failed with " + cudaGetErrorName(status) + " (" +
                           cudaGetErrorString(status) + ")");
}

[[noreturn]] inline void refuse_arguments(const char* function, const std::string& message) {
  throw std::runtime_error(std::string(function) + ": " + message);
}

}  // namespace tensorcraft::detail
