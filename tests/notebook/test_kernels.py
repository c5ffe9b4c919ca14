import numpy as np
import pytest

import academy
from academy.errors import AcademyError
from academy.notebook.kernels import KernelError
from academy.notebook.lesson import save_answer

# The length picks the fault, so that one build serves for all of them.
FAULTY = """\
#include <cstdlib>
namespace sgemm {
__global__ void add(const float* a, const float* b, float* c, int n) {
  const int i = threadIdx.x;
  while (n == 3 && *(volatile const float*)a > 0) {}
  if (i < n + (n == 2)) c[i] = a[i] + b[i];
}
void launch(const float* a, const float* b, float* c, int n, cudaStream_t stream) {
  if (n == 4) abort();
  add<<<1, 32, 0, stream>>>(a, b, c, n);
}
}
"""


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_the_reference_multiplies_strided_arrays(backend):
    sgemm = academy.load("sgemm-tiled", solution=True, backend=backend)
    a, b = random(35, 20).T, random(70, 9)[::2]
    np.testing.assert_allclose(sgemm(a, b), a @ b, atol=1e-4)

    whole = random(20, 18)
    before, c = whole.copy(), whole[:, ::2]
    assert sgemm(a, b, c, alpha=2, beta=-1) is c
    np.testing.assert_allclose(c, 2 * a @ b - before[:, ::2], atol=1e-4)
    np.testing.assert_array_equal(whole[:, 1::2], before[:, 1::2])


@pytest.mark.slow
@pytest.mark.parametrize("head_dim", [32, 64, 128])
def test_attention_scales_by_the_head_size(head_dim):
    attend = academy.load("flash-attention", solution=True, backend="sim")
    q, k, v = random(3, 1, 2, 9, head_dim)
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(head_dim))
    expected = weights @ v / weights.sum(axis=3, keepdims=True)
    np.testing.assert_allclose(attend(q, k, v), expected, atol=1e-5)


@pytest.mark.slow
def test_a_size_that_would_take_the_simulator_minutes_is_refused():
    sgemm = academy.load("sgemm-tiled", solution=True, backend="sim")
    with pytest.raises(AcademyError, match="Try smaller arrays"):
        sgemm(random(1024, 1024), random(1024, 1024))


@pytest.mark.slow
def test_faults_in_the_learners_kernel_raise_and_leave_it_usable():
    save_answer("first-kernel", FAULTY)
    add = academy.load("first-kernel", backend="sim")
    with pytest.raises(KernelError, match=r"c\[i\] = a\[i\] \+ b\[i\]") as overrun:
        add(random(2), random(2))
    assert {(f.kind, f.line) for f in overrun.value.findings} == {("out-of-bounds", 6)}
    with pytest.raises(KernelError, match="timeout"):
        add(np.ones(3, np.float32), random(3))
    with pytest.raises(KernelError, match="SIGABRT"):
        add(random(4), random(4))
    np.testing.assert_array_equal(add(random(5), random(5)), 2 * random(5))


@pytest.mark.slow
def test_a_file_that_does_not_compile_raises_with_nvccs_message():
    save_answer("first-kernel", "#error not yet\n")
    with pytest.raises(KernelError, match="not yet"):
        academy.load("first-kernel")


def test_a_program_cannot_be_loaded():
    with pytest.raises(AcademyError, match="whole program"):
        academy.load("hello-gpu")


@pytest.mark.slow
@pytest.mark.gpu
def test_cupy_arrays_stay_on_the_card(monkeypatch):
    import cupy

    sgemm = academy.load("sgemm-vectorized", solution=True)
    monkeypatch.setattr("academy.notebook.kernels.Worker", None)
    a, b = random(64, 32), random(32, 48)
    on_card = cupy.asarray(a), cupy.asarray(b), cupy.asarray(random(64, 48))
    with monkeypatch.context() as patch:
        patch.setattr(cupy.ndarray, "copy", None)
        assert sgemm(*on_card) is on_card[2]
    np.testing.assert_allclose(on_card[2].get(), a @ b, atol=1e-4)

    misaligned = cupy.asarray(np.append(np.float32(0), a))[1:].reshape(a.shape)
    np.testing.assert_allclose(
        sgemm(misaligned, cupy.asarray(b.T.copy()).T).get(), a @ b, atol=1e-4
    )
    with pytest.raises(ValueError, match="`b` is a NumPy array"):
        sgemm(on_card[0], b)
