"""cuSPARSE's fp32 routines as baselines. Descriptors and workspace are made before the timing."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from academy.problems.base import Scalar

Address: TypeAlias = "int | Scalar"
#: Values, indices and pointers.
Compressed: TypeAlias = tuple[Address, Address, Address]

_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)
#: From library_types.h and cusparse.h.
_CUDA_R_32F = 0
_ALG_DEFAULT = 0
_SPMM_CSR_ALG2 = 6


def spmv(
    matrix: Compressed, x: Address, y: Address, rows: int, cols: int, nnz: int, *, csc: bool = False
) -> Callable[[], None]:
    library = _library()
    # A CSC matrix is its transpose in CSR.
    a = _csr(matrix, *((cols, rows) if csc else (rows, cols)), nnz)
    return _with_workspace(
        library.spMV_bufferSize,
        library.spMV,
        library.CUSPARSE_OPERATION_TRANSPOSE if csc else library.CUSPARSE_OPERATION_NON_TRANSPOSE,
        *(_ONE.ctypes.data, a, library.createDnVec(cols, x, _CUDA_R_32F)),
        *(_ZERO.ctypes.data, library.createDnVec(rows, y, _CUDA_R_32F)),
        *(_CUDA_R_32F, _ALG_DEFAULT),
    )


def spmm(
    matrix: Compressed, b: Address, c: Address, m: int, k: int, n: int, nnz: int
) -> Callable[[], None]:
    """With the algorithm that cuSPARSE recommends for row-major matrices."""
    library = _library()
    dense_b, dense_c = (
        library.createDnMat(rows, n, n, address, _CUDA_R_32F, library.CUSPARSE_ORDER_ROW)
        for rows, address in ((k, b), (m, c))
    )
    return _with_workspace(
        library.spMM_bufferSize,
        library.spMM,
        *[library.CUSPARSE_OPERATION_NON_TRANSPOSE] * 2,
        *(_ONE.ctypes.data, _csr(matrix, m, k, nnz), dense_b, _ZERO.ctypes.data, dense_c),
        *(_CUDA_R_32F, _SPMM_CSR_ALG2),
    )


def csr_to_csc(
    csr: Compressed, csc: Compressed, rows: int, cols: int, nnz: int
) -> Callable[[], None]:
    library = _library()
    return _with_workspace(
        library.csr2cscEx2_bufferSize,
        library.csr2cscEx2,
        *(rows, cols, nnz, csr[0], csr[2], csr[1], csc[0], csc[2], csc[1], _CUDA_R_32F),
        *(library.CUSPARSE_ACTION_NUMERIC, library.CUSPARSE_INDEX_BASE_ZERO),
        library.CUSPARSE_CSR2CSC_ALG1,
    )


def _library() -> Any:
    from cupy_backends.cuda.libs import cusparse

    return cusparse


def _csr(matrix: Compressed, rows: int, cols: int, nnz: int) -> Any:
    library, (values, indices, pointers) = _library(), matrix
    return library.createCsr(
        *(rows, cols, nnz, pointers, indices, values),
        *[library.CUSPARSE_INDEX_32I] * 2,
        *(library.CUSPARSE_INDEX_BASE_ZERO, _CUDA_R_32F),
    )


def _with_workspace(size_of: Any, routine: Any, *arguments: Any) -> Callable[[], None]:
    import cupy

    handle = cupy.cuda.device.get_cusparse_handle()
    workspace = cupy.empty(size_of(handle, *arguments), np.uint8)

    def call() -> None:
        routine(handle, *arguments, workspace.data.ptr)

    return call
