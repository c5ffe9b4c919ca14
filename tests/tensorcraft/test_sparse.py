import numpy as np
import pytest

from academy.problems.values import poisoned, signed
from tensorcraft_ops.native import Library, Pointer
from tests.tensorcraft.support import assert_close, each_type, for_each_type, named

pytestmark = pytest.mark.slow

FUNCTIONS = ("launch_spmv_csr", "launch_spmv_csc", "launch_spmm_csr", "csr_to_csc")
LIBRARY = Library(["tensorcraft/kernels/sparse.hpp"], for_each_type(*FUNCTIONS))

#: The rows' lengths, and the number of columns.
MATRICES = {
    "one entry": ([1], 1),
    "no entries": ([0] * 5, 3),
    "every length": (list(range(70)), 257),
    "long runs of empty rows": ([0] * 700 + [3, 40] + [0] * 1300 + [5] + [0] * 600, 19),
    "one huge row": ([2, 0, 20000, 1], 300),
    "rows that end with their slices": ([511, 512, 510, 1023, 0], 256),
    "one column": ([1, 0, 2] * 400, 1),
}
each_matrix = pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)


def draw(dtype, lengths, cols):
    """Rows are unsorted, and name some columns twice."""
    rng = np.random.default_rng(0)
    pointers = np.cumsum([0, *lengths], dtype=np.int32)
    indices = rng.integers(cols, size=pointers[-1], dtype=np.int32)
    values = signed(rng, pointers[-1]).astype(dtype)
    return values, indices, pointers


def owners(pointers):
    return np.repeat(np.arange(len(pointers) - 1), np.diff(pointers))


def dense(values, indices, pointers, cols):
    matrix = np.zeros((len(pointers) - 1, cols))
    np.add.at(matrix, (owners(pointers), indices), values.astype(np.float64))
    return matrix


def operand(dtype, *shape):
    return signed(np.random.default_rng(1), *shape).astype(dtype)


def rounding(terms):
    """Of an fp32 sum of terms that are about 1, in any order."""
    return 3e-7 * (4 + terms)


@each_type
@each_matrix
def test_spmv_csr(dtype, matrix):
    lengths, cols = matrix
    csr, x, y = draw(dtype, *matrix), operand(dtype, cols), poisoned(len(lengths), dtype=dtype)
    LIBRARY.call(named("launch_spmv_csr", dtype), *csr, x, y, len(lengths), misalign=True)
    expected = dense(*csr, cols) @ x.astype(np.float64)
    assert_close(y.data, expected, absolute=rounding(np.array(lengths)))


@each_type
@each_matrix
def test_spmv_csc(dtype, matrix):
    lengths, rows = matrix
    csc, x, y = draw(dtype, *matrix), operand(dtype, len(lengths)), poisoned(rows, dtype=dtype)
    LIBRARY.call(named("launch_spmv_csc", dtype), *csc, x, y, rows, len(lengths), misalign=True)
    expected = dense(*csc, rows).T @ x.astype(np.float64)
    assert_close(y.data, expected, absolute=rounding(np.bincount(csc[1], minlength=rows)))


@each_type
@each_matrix
@pytest.mark.parametrize(("n", "misalign"), [(3, False), (8, False), (8, True)])
def test_spmm(dtype, matrix, n, misalign):
    lengths, k = matrix
    csr, b, c = draw(dtype, *matrix), operand(dtype, k, n), poisoned(len(lengths), n, dtype=dtype)
    LIBRARY.call(named("launch_spmm_csr", dtype), *csr, b, c, len(lengths), k, n, misalign=misalign)
    expected = dense(*csr, k) @ b.astype(np.float64)
    assert_close(c.data, expected, absolute=rounding(np.array(lengths)[:, None]))


def convert(csr, cols):
    (values, _, pointers), nnz = csr, len(csr[0])
    csc = [poisoned(nnz, dtype=values.dtype), *(poisoned(n, dtype="i4") for n in (nnz, cols + 1))]
    name = named("csr_to_csc", values.dtype.type)
    LIBRARY.call(name, *csr, *csc, len(pointers) - 1, cols, nnz, misalign=True)
    return [buffer.data for buffer in csc]


@each_type
@pytest.mark.parametrize(
    "matrix", [*MATRICES.values(), ([90] * 9, 65537)], ids=[*MATRICES, "four digits"]
)
def test_csr_to_csc_is_a_stable_sort_by_column(dtype, matrix):
    values, indices, pointers = csr = draw(dtype, *matrix)
    order = sorted(range(len(values)), key=indices.__getitem__)
    csc_values, row_indices, col_ptrs = convert(csr, matrix[1])
    assert np.array_equal(col_ptrs, np.searchsorted(indices[order], np.arange(matrix[1] + 1)))
    assert np.array_equal(row_indices, owners(pointers)[order])
    assert csc_values.tobytes() == values[order].tobytes()


def test_an_infinity_spoils_only_the_rows_that_use_it():
    values, indices, pointers = (
        np.float32([1, 2, 3]),
        np.int32([1, 0, 1]),
        np.int32([0, 1, 2, 2, 3]),
    )
    y = poisoned(4)
    LIBRARY.call("launch_spmv_csr<float>", values, indices, pointers, np.float32([np.inf, 1]), y, 4)
    assert y.data.tolist() == [1, np.inf, 0, 3]


def test_half_precision_sums_do_not_stall():
    ones, zeros = np.ones(4096, np.float16), np.zeros(4096, np.int32)
    one_row, one_each = np.int32([0, 4096]), np.arange(4097, dtype=np.int32)
    for function, pointers, sizes in [
        ("launch_spmv_csr", one_row, [1]),
        ("launch_spmm_csr", one_row, [1, 4096, 1]),
        ("launch_spmv_csc", one_each, [1, 4096]),
    ]:
        y = poisoned(1, dtype=np.float16)
        LIBRARY.call(named(function, np.float16), ones, zeros, pointers, ones, y, *sizes)
        assert y.data.tolist() == [4096]


def test_matrices_with_no_rows_or_columns():
    LIBRARY.call("launch_spmv_csr<float>", *[None] * 5, 0)
    LIBRARY.call("launch_spmv_csc<float>", *[None] * 5, 0, 3)
    LIBRARY.call("launch_spmm_csr<float>", *[None] * 5, 3, 3, 0)
    y, c, col_ptrs = poisoned(3), poisoned(3, 4), poisoned(1, dtype=np.int32)
    LIBRARY.call("launch_spmv_csc<float>", *[None] * 4, y, 3, 0)
    LIBRARY.call("launch_spmm_csr<float>", None, None, np.zeros(4, np.int32), None, c, 3, 0, 4)
    LIBRARY.call("csr_to_csc<float>", *[None] * 5, col_ptrs, 0, 0, 0)
    assert not any(buffer.data.any() for buffer in (y, c, col_ptrs))


@pytest.mark.parametrize(
    ("function", "arrays", "sizes", "message"),
    [
        ("launch_spmv_csr", 5, [-1], "negative"),
        ("launch_spmv_csr", 5, [1], "null"),
        ("launch_spmv_csc", 5, [1, -1], "negative"),
        ("launch_spmv_csc", 5, [1, 1], "null"),
        ("launch_spmm_csr", 5, [1, -1, 1], "negative"),
        ("launch_spmm_csr", 5, [1, 1, 1], "null"),
        ("csr_to_csc", 6, [1, 1, -1], "negative"),
        ("csr_to_csc", 6, [1, 0, 1], "needs rows and columns"),
        ("csr_to_csc", 6, [1, 1, 1], "null"),
    ],
)
def test_bad_arguments_throw(function, arrays, sizes, message):
    with pytest.raises(RuntimeError, match=message):
        LIBRARY.call(named(function, np.float32), *[None] * arrays, *sizes)


@pytest.mark.gpu
def test_agrees_with_cusparse_on_skewed_rows_and_repeats_itself():
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    rows, cols = 100_003, 70_001
    lengths = np.minimum(np.random.default_rng(0).zipf(1.9, rows) - 1, cols)
    a = csr_matrix(tuple(map(cupy.asarray, draw(np.float32, lengths, cols))), (rows, cols))
    a.sum_duplicates()
    csr, csc = ([m.data.get(), m.indices.get(), m.indptr.get()] for m in (a, a.tocsc()))
    assert all(map(np.array_equal, convert(csr, cols), csc))

    x, b = operand(np.float32, cols), operand(np.float32, cols, 12)
    y, again, by_column, c = poisoned(rows), poisoned(rows), poisoned(rows), poisoned(rows, 12)
    LIBRARY.call("launch_spmv_csr<float>", *csr, x, y, rows)
    LIBRARY.call("launch_spmv_csr<float>", *csr, x, again, rows)
    LIBRARY.call("launch_spmv_csc<float>", *csc, x, by_column, rows, cols)
    LIBRARY.call("launch_spmm_csr<float>", *csr, b, c, rows, cols, 12)
    assert y.data.tobytes() == again.data.tobytes()
    ax, ab = ((a.astype(np.float64) @ cupy.asarray(v, np.float64)).get() for v in (x, b))
    assert_close(y.data, ax, absolute=rounding(lengths))
    assert_close(by_column.data, ax, absolute=rounding(lengths))
    assert_close(c.data, ab, absolute=rounding(lengths[:, None]))


@pytest.mark.gpu
def test_spmv_with_the_most_entries_that_an_int_can_count():
    import cupy

    if cupy.cuda.Device().mem_info[0] < 16 << 30:
        pytest.skip("needs 16 GiB of free memory")
    nnz = 2**31 - 1
    pointers = np.append(np.arange(0, nnz, 2000), nnz).astype(np.int32)
    on_card = cupy.ones(nnz, np.float16), cupy.zeros(nnz, np.int32)
    cupy.cuda.Device().synchronize()
    values, indices = (Pointer(array.data.ptr) for array in on_card)
    y, x = poisoned(len(pointers) - 1, dtype=np.float16), np.ones(1, np.float16)
    LIBRARY.call("launch_spmv_csr<__half>", values, indices, pointers, x, y, len(y.data))
    assert np.array_equal(y.data, np.diff(pointers))
