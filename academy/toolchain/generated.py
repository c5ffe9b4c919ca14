"""Source files that wrap users' code in entry points."""

import os
from pathlib import Path

from academy.toolchain import cache

# This comes before the user's file, whose macros could otherwise change it. The error must be
# read here because each build has a copy of the CUDA runtime to itself.
_PRELUDE = r"""
#include <exception>
#include <stdio.h>
struct __half;
#define ACADEMY_EXPORT extern "C" __attribute__((visibility("default"))) const char*
template <typename Call>
const char* academy_guarded(Call call) {
    static char message[2048];
    try {
        call();
        const cudaError_t error = cudaGetLastError();
        if (error == cudaSuccess) return nullptr;
        snprintf(message, sizeof message, "left the CUDA error %s (%s)", cudaGetErrorName(error),
                 cudaGetErrorString(error));
    } catch (const std::exception& error) {
        snprintf(message, sizeof message, "threw an exception: %s", error.what());
    } catch (...) {
        snprintf(message, sizeof message, "threw an exception");
    }
    cudaGetLastError();
    return message;
}
"""


def generated_source(code: str) -> Path:
    """A file that holds `code`, which may use ACADEMY_EXPORT and `academy_guarded`."""
    text = os.fsencode(_PRELUDE + code)

    def write(scratch: Path) -> Path:
        (scratch / "wrapper").write_bytes(text)
        return scratch / "wrapper"

    return cache.cached(f"wrapper_{cache.digest(text)}.cu", write)
