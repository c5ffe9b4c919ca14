"""What the library promises beyond the memory-pool exercise, whose grading covers the rest."""

import pytest

from tensorcraft_ops.native import Library

pytestmark = pytest.mark.slow

_CHECKS = """
#define CHECK(...) TC_REQUIRE((__VA_ARGS__), #__VA_ARGS__)
MemoryPool& pool = MemoryPool::instance();

void rounds(std::size_t bytes, std::size_t to, cudaStream_t) {
  pool.clear();
  void* const block = pool.allocate(bytes);
  CHECK(pool.cached_bytes() == 0);
  pool.deallocate(block);
  CHECK(pool.cached_bytes() == to);
  CHECK(pool.allocate(to) == block);
  pool.deallocate(block);
  pool.clear();
}

void trims_the_largest(cudaStream_t) {
  for (void* block : {pool.allocate(256), pool.allocate(4096), pool.allocate(1024)}) {
    pool.deallocate(block);
  }
  pool.trim(5000);
  CHECK(pool.cached_bytes() == 1280);
  pool.trim();
  CHECK(pool.cached_bytes() == 0);
}

void gives_back_twice(cudaStream_t) {
  void* const block = pool.allocate(1);
  pool.deallocate(block);
  pool.deallocate(block);
}

void takes(std::size_t bytes, cudaStream_t) { pool.deallocate(pool.allocate(bytes)); }
void is_empty(cudaStream_t) { CHECK(pool.cached_bytes() == 0); }

void is_shared_by_threads(cudaStream_t) {
  pool.clear();
  const auto churn = [] {
    for (int i = 0; i < 300; ++i) pool.deallocate(pool.allocate(1024));
  };
  std::thread threads[] = {std::thread(churn), std::thread(churn), std::thread(churn)};
  for (std::thread& thread : threads) thread.join();
  CHECK(1024 <= pool.cached_bytes() && pool.cached_bytes() <= 3 * 1024);
  pool.clear();
}
"""
_NAMES = "rounds trims_the_largest gives_back_twice takes is_empty is_shared_by_threads"
LIBRARY = Library(
    ["thread", "tensorcraft/memory/memory_pool.hpp", "tensorcraft/core/activations.hpp"],
    {name: name for name in _NAMES.split()},
    code=_CHECKS,
)


@pytest.mark.parametrize(
    ("size", "rounded"),
    [(1, 256), (256, 256), (1025, 1280), (2049, 2560), (1 << 20, 1 << 20), (2**20 + 1, 5 << 18)],
)
def test_a_block_serves_its_whole_size_class(size, rounded):
    LIBRARY.call("rounds", size, rounded)


@pytest.mark.parametrize("check", ["trims_the_largest", "is_shared_by_threads"])
def test_pool(check):
    LIBRARY.call(check)


def test_giving_back_twice_throws():
    with pytest.raises(RuntimeError, match="not a block in use"):
        LIBRARY.call("gives_back_twice")


def test_a_size_that_would_overflow_throws():
    with pytest.raises(RuntimeError, match="that much memory"):
        LIBRARY.call("takes", -1)


@pytest.mark.gpu
def test_a_full_device_empties_the_cache_before_it_throws():
    LIBRARY.call("takes", 1 << 20)
    with pytest.raises(RuntimeError, match="cudaErrorMemoryAllocation"):
        LIBRARY.call("takes", 1 << 45)
    LIBRARY.call("is_empty")
