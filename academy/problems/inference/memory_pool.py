"""A pool of device memory, driven by a program that keeps replacing its buffers."""

from types import MappingProxyType

import numpy as np

from academy.problems.base import Arguments, Array, Buffer, Case, Expected, KernelProblem
from academy.problems.inference._parts import cases_of, data_of, sizes_of
from academy.problems.values import poisoned
from academy.problems.work import Metric, Work

_SIZES = "rounds buffers largest"
_ANY_SIZE = "sizes at random"

_DRIVER = r"""
#include <stdexcept>
#include <vector>

namespace academy_driver {

void require(bool condition, const char* message) {
  if (!condition) throw std::runtime_error(message);
}

bool is_allocated(const void* block) {
  cudaPointerAttributes attributes{};
  cudaPointerGetAttributes(&attributes, block);
  return attributes.type == cudaMemoryTypeDevice;
}

}  // namespace academy_driver

ACADEMY_EXPORT academy_entry(const int* sizes_on_device, unsigned char* tags, int rounds,
                             int buffers, int, cudaStream_t stream) {
  using academy_driver::is_allocated;
  using academy_driver::require;
  const auto pool = []() -> auto& { return tensorcraft::MemoryPool::instance(); };
  const auto take = [&](size_t bytes) { return static_cast<char*>(pool().allocate(bytes)); };
  const auto refuses = [&](void* block) {
    try {
      pool().deallocate(block);
    } catch (const std::runtime_error&) {
      return true;
    }
    return false;
  };
  return academy_guarded([&] {
    std::vector<int> sizes(rounds * buffers);
    cudaMemcpyAsync(sizes.data(), sizes_on_device, sizes.size() * sizeof(int),
                    cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);

    // Each buffer is filled with a tag, whose last byte is read back before it is replaced.
    std::vector<char*> starts(buffers), ends(buffers);
    for (int request = 0; request < (rounds + 1) * buffers; ++request) {
      const int b = request % buffers;
      if (request >= buffers) {
        cudaMemcpyAsync(tags + request - buffers, ends[b] - 1, 1, cudaMemcpyDeviceToDevice, stream);
        pool().deallocate(starts[b]);
        starts[b] = ends[b] = nullptr;
      }
      if (request >= rounds * buffers) continue;
      char* const start = take(sizes[request]);
      require(is_allocated(start), "allocate() did not return device memory");
      require(reinterpret_cast<size_t>(start) % 256 == 0, "a block is not aligned to 256 bytes");
      for (int other = 0; other < buffers; ++other) {
        require(start >= ends[other] || start + sizes[request] <= starts[other],
                "allocate() returned a block that is still in use");
      }
      starts[b] = start, ends[b] = start + sizes[request];
      require(cudaMemsetAsync(start, 1 + request % 100, sizes[request], stream) == cudaSuccess,
              "allocate() returned a block that is smaller than the request");
    }
    cudaStreamSynchronize(stream);
    pool().clear();

    require(take(0) == nullptr, "allocate(0) must return null");
    require(!refuses(nullptr), "deallocate(nullptr) must do nothing");
    require(refuses(tags), "deallocate() must throw for a pointer that is not from the pool");

    constexpr size_t kBlock = 64 << 10;
    char* const in_use = take(kBlock);
    char* const cached[] = {take(kBlock), take(kBlock), take(kBlock), take(kBlock)};
    const auto kept = [&] {
      int count = 0;
      for (char* block : cached) count += is_allocated(block);
      return count;
    };
    for (char* block : cached) pool().deallocate(block);
    require(refuses(cached[0]), "deallocate() must throw for a block that was given back already");
    require(kept() == 4, "deallocate() frees the block, and should keep it for the next request");
    pool().trim(100 * kBlock);
    require(kept() == 4, "trim() frees blocks although the cache is within its limit");
    pool().trim(3 * kBlock - 1);
    require(kept() <= 2, "trim() leaves more cached than its limit");
    require(kept() > 0, "trim() goes on freeing when the cache is within its limit");
    pool().clear();
    require(kept() == 0, "clear() leaves blocks in the cache");
    require(is_allocated(in_use), "trim() or clear() frees a block that is in use");
    pool().deallocate(in_use);
    pool().clear();

    // A pool may serve a smaller request from this block, but the block stays as large as it was.
    char* const large = take(4 * kBlock);
    pool().deallocate(large);
    for (size_t smaller : {3 * kBlock, 2 * kBlock, kBlock}) pool().deallocate(take(smaller));
    pool().trim(4 * kBlock - 1);
    require(!is_allocated(large), "trim() leaves more cached than its limit: is a reused block "
                                  "counted at the request's size, and not at its own?");
    pool().clear();
  });
}
"""


def _usual_sizes(buffers: int, largest: int) -> Array:
    return largest / 2.7 ** np.arange(buffers)


def _peak_share(work: Work) -> float:
    in_use = _usual_sizes(work.sizes["buffers"], work.sizes["largest"]).sum()
    return float(work.calls["peak_bytes"] / in_use)


class MemoryPool(KernelProblem):
    name = "memory-pool"
    checks = ("build", "correctness", "safety", "efficiency")
    on_stream = False
    signature = """namespace tensorcraft {
class MemoryPool {
 public:
  static MemoryPool& instance();
  void* allocate(std::size_t bytes);
  void deallocate(void* ptr);
  void clear();
  void trim(std::size_t max_cached_bytes = 0);
};
}"""
    wrapper = _DRIVER
    metrics = MappingProxyType(
        {"peak_memory": Metric("Most memory held, over the memory in use", _peak_share)}
    )

    debug_cases = cases_of(_SIZES, (1, 1, 1), (3, 2, 700))
    cases = (
        *debug_cases,
        *cases_of(_SIZES, (6, 5, 3000), (8, 12, 300), (5, 4, 3_000_000), variant=_ANY_SIZE),
    )
    budget_case = cases_of(_SIZES, (40, 8, 900_000))[0]
    full_cases = cases_of(_SIZES, (6, 6, 20_000_000), variant=_ANY_SIZE)
    bench_cases = ()

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rounds, buffers, largest = case.sizes.values()
        # As with prompts, a buffer's size is about the same each time, but never quite.
        sizes = _usual_sizes(buffers, largest) * rng.uniform(0.95, 1.05, (rounds, buffers))
        if case.variant == _ANY_SIZE:
            sizes = rng.uniform(0, largest, (rounds, buffers))
        return {
            "sizes": Buffer(np.ceil(sizes).astype(np.int32)),
            "tags": poisoned(rounds, buffers, dtype=np.uint8),
            **sizes_of(case),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        sizes = data_of(arguments["sizes"])
        tags = 1.0 + np.arange(sizes.size).reshape(sizes.shape) % 100
        return {"tags": Expected(tags, np.zeros_like(tags))}

    def flops(self, case: Case) -> int:
        return 0

    def traffic(self, case: Case) -> int:
        return case.sizes["rounds"] * case.sizes["largest"]
