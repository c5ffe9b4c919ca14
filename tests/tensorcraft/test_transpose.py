import numpy as np
import pytest

from academy.problems.values import poisoned
from tensorcraft_ops.native import Library, Pointer
from tests.tensorcraft.support import TYPES

pytestmark = pytest.mark.slow

ELEMENTS = {**TYPES, np.uint8: "unsigned char", np.float64: "double"}
LIBRARY = Library(
    ["tensorcraft/kernels/gemm/transpose.hpp", "cuda_fp16.h", "cuda_bf16.h"],
    {name: f"transpose<{name}>" for name in [*ELEMENTS.values(), "float4"]}
    | {"in place": "[](float* x, cudaStream_t stream) { transpose(x, x, 2, 2, stream); }"},
)


@pytest.mark.parametrize("dtype", ELEMENTS, ids=ELEMENTS.values())
@pytest.mark.parametrize("shape", [(1, 1), (1, 131), (131, 1), (64, 128), (67, 133)], ids=str)
def test_every_bit_pattern_moves_unchanged(dtype, shape):
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    x = np.frombuffer(np.random.default_rng(0).bytes(size), dtype).reshape(shape)
    y = poisoned(*shape[::-1], dtype=dtype)
    report = LIBRARY.call(ELEMENTS[dtype], x, y, *shape, misalign=True)
    assert y.data.tobytes() == x.T.tobytes()
    if report:
        assert report.launches[0].counters["shared_load_bank_conflicts"] == 0


def test_elements_may_be_structs():
    x, y = np.arange(35 * 67 * 4, dtype=np.float32).reshape(35, 67, 4), poisoned(67, 35, 4)
    LIBRARY.call("float4", x, y, 35, 67)
    assert np.array_equal(y.data, x.transpose(1, 0, 2))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0)])
def test_an_empty_matrix_needs_no_memory(shape):
    report = LIBRARY.call("float", None, None, *shape)
    assert report is None or not report.launches


def test_bad_arguments_throw():
    x = np.ones(4, np.float32)
    with pytest.raises(RuntimeError, match="null"):
        LIBRARY.call("float", x, None, 2, 2)
    with pytest.raises(RuntimeError, match="must not be the input"):
        LIBRARY.call("in place", x)
    with pytest.raises(RuntimeError, match="more tiles than a grid holds"):
        LIBRARY.call("float", x, poisoned(4), 2**40, 2**40)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(5_000_011, 431), (431, 5_000_011)], ids=str)
def test_more_elements_than_an_int_counts_and_more_tiles_than_grid_y(shape):
    torch = pytest.importorskip("torch")
    if torch.cuda.mem_get_info()[0] < 10 << 30:
        pytest.skip("needs 10 GB free on the card")
    x = torch.randint(256, shape, dtype=torch.uint8, device="cuda")
    y = x.new_zeros(shape[::-1])
    torch.cuda.synchronize()
    LIBRARY.call("unsigned char", Pointer(x.data_ptr()), Pointer(y.data_ptr()), *shape)
    assert torch.equal(y, x.T)
