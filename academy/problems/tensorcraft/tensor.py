"""A class that owns device memory. The wrapper moves, clones and drops some, as a user would."""

import numpy as np

from academy.problems.base import Arguments, Buffer, Case, Expected, KernelProblem
from academy.problems.tensorcraft._offsets import EXACT
from academy.problems.values import as_float64, matrix_cases, poisoned, signed
from academy.problems.work import Metric
from academy.simulator.records import Finding

#: The tensors with memory that the wrapper constructs or clones.
_NEEDED_ALLOCATIONS = 5
#: What it asks for in order to see an allocation fail.
_TOO_MANY_BYTES = 4 << 40

_WRAPPER = r"""
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

using AcademyTensor = tensorcraft::Tensor<float>;

static void academy_expect(bool holds, const char* complaint) {
    if (!holds) throw std::runtime_error(complaint);
}

static bool academy_refuses(size_t rows, size_t cols) {
    try {
        AcademyTensor huge{rows, cols};
    } catch (const std::runtime_error&) {
        cudaGetLastError();
        return true;
    }
    return false;
}

static void academy_drive(const float* input, float* cloned, float* filled, size_t rows,
                          size_t cols) {
    academy_expect(!std::is_copy_constructible_v<AcademyTensor> &&
                       !std::is_copy_assignable_v<AcademyTensor>,
                   "a Tensor can be copied. Delete the copy constructor and the copy assignment");
    academy_expect(std::is_nothrow_move_constructible_v<AcademyTensor> &&
                       std::is_nothrow_move_assignable_v<AcademyTensor>,
                   "both moves must be declared noexcept");
    const auto has_matrix = [&](const AcademyTensor& tensor) {
        return tensor.data() != nullptr && tensor.size() == rows * cols &&
               tensor.shape() == std::vector<size_t>{rows, cols};
    };
    const auto copy = [&](float* to, const float* from) {
        cudaMemcpyAsync(to, from, rows * cols * sizeof(float), cudaMemcpyDeviceToDevice, 0);
    };

    AcademyTensor a{rows, cols};
    academy_expect(has_matrix(a), "after `Tensor a{rows, cols}`, a lacks memory, size or shape");
    copy(a.data(), input);

    AcademyTensor b(std::move(a));
    academy_expect(has_matrix(b), "after `Tensor b(std::move(a))`, b lacks memory, size or shape");
    academy_expect(a.data() == nullptr && a.size() == 0,
                   "after `Tensor b(std::move(a))`, a must have a null pointer and size 0");

    AcademyTensor c = b.clone();
    academy_expect(has_matrix(c), "after `Tensor c = b.clone()`, c lacks memory, size or shape");
    academy_expect(c.data() != b.data(), "after `Tensor c = b.clone()`, both own the same memory");
    b.fill(2.5f);

    AcademyTensor d{3};
    d = std::move(c);
    academy_expect(has_matrix(d), "after `d = std::move(c)`, d lacks memory, size or shape");
    academy_expect(c.data() != d.data(), "after `d = std::move(c)`, both own the same memory");
    academy_expect(c.data() != nullptr || c.size() == 0,
                   "after `d = std::move(c)`, c has a null pointer, so its size must be 0");
    AcademyTensor& d_again = d;
    d = std::move(d_again);
    academy_expect(has_matrix(d), "after `d = std::move(d)`, d has lost its memory, size or shape");

    a = AcademyTensor{2, 3, 4};
    academy_expect(a.size() == 24, "after `a = Tensor{2, 3, 4}`, a's size is not 24");
    a.fill(0.0f);
    const AcademyTensor empty{0, cols};
    academy_expect(empty.clone().size() == 0, "the clone of `Tensor{0, cols}` has elements");

    // Growing, the vector moves its elements and destroys what is left of them.
    std::vector<AcademyTensor> shelf;
    shelf.push_back(std::move(d));
    shelf.push_back(AcademyTensor{1});
    academy_expect(academy_refuses(1 << 20, 1 << 20),
                   "a Tensor of four terabytes must throw std::runtime_error: check cudaMalloc");

    copy(cloned, shelf[0].data());
    copy(filled, b.data());
    cudaStreamSynchronize(0);
}

ACADEMY_EXPORT academy_entry(const float* input, float* cloned, float* filled, size_t rows,
                             size_t cols, cudaStream_t stream) {
    cudaStreamSynchronize(stream);
    return academy_guarded([&] { academy_drive(input, cloned, filled, rows, cols); });
}
"""


class Tensor(KernelProblem):
    name = "tensor"
    checks = ("build", "correctness", "safety", "efficiency")
    signature = """namespace tensorcraft {
template <typename T>
class Tensor {
 public:
  Tensor(std::initializer_list<size_t> shape);
  ~Tensor();
  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(Tensor&& other) noexcept;
  Tensor clone() const;
  void fill(T value);
  const T* data() const;
  T* data();
  size_t size() const;
  const std::vector<size_t>& shape() const;
};
}"""
    wrapper = _WRAPPER
    on_stream = False

    debug_cases = matrix_cases((1, 1), (3, 5))
    cases = (*debug_cases, *matrix_cases((3, 5), (67, 131)))
    budget_case = Case({"rows": 32, "cols": 64})
    full_cases = matrix_cases((2053, 1031))
    bench_cases = full_cases
    metrics = {  # noqa: RUF012
        "leaked_bytes": Metric("Bytes never freed", lambda work: work.calls["live_bytes"]),
        "extra_allocations": Metric(
            "Allocations beyond one for each new tensor",
            lambda work: max(0, work.calls["allocations"] - _NEEDED_ALLOCATIONS),
        ),
    }

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, cols = case.sizes.values()
        return {
            "input": Buffer(signed(rng, rows, cols)),
            "cloned": poisoned(rows, cols),
            "filled": poisoned(rows, cols),
            "rows": np.uint64(rows),
            "cols": np.uint64(cols),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        (values,) = as_float64(arguments, "input")
        return {
            "cloned": Expected(values, EXACT),
            "filled": Expected(np.full_like(values, 2.5), EXACT),
        }

    def provokes(self, finding: Finding) -> bool:
        return f"cudaErrorMemoryAllocation: {_TOO_MANY_BYTES:,} bytes" in finding.message

    def flops(self, case: Case) -> int:
        return 0

    def traffic(self, case: Case) -> int:
        rows, cols = case.sizes.values()
        return 3 * 4 * rows * cols
