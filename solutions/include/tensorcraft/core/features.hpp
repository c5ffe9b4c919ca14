/// What the compiler and the toolkit offer. A macro is 1 where its feature is there and undefined
/// where it is not, so `#if` and `#ifdef` both work.
#pragma once

#include <cuda_runtime_api.h>

#if __cplusplus >= 201703L
/// C++17 or later, which TensorCraft requires.
#define TC_CPP17 1
#else
#error "TensorCraft needs C++17 or later: compile with -std=c++17."
#endif

#if __cplusplus >= 202002L
/// C++20 or later.
#define TC_CPP20 1
#endif

#if __cplusplus >= 202302L
/// C++23 or later.
#define TC_CPP23 1
#endif

/// The toolkit's version as 1000 * major + 10 * minor: 12040 is CUDA 12.4.
#define TC_CUDA_VERSION CUDART_VERSION

/// `__half` is available.
#define TC_HAS_FP16 1

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
/// The WMMA interface to tensor cores is available: in device code, from sm_70.
#define TC_HAS_WMMA 1
#endif

#if TC_CUDA_VERSION >= 11000
/// `__nv_bfloat16` is available. Before sm_80 its conversions run in software.
#define TC_HAS_BF16 1
#endif

#if TC_CUDA_VERSION >= 12000
/// `__nv_fp8_e4m3` is available. Before sm_89 its conversions run in software.
#define TC_HAS_FP8 1
#endif
