"""Random CSR matrices with chosen row lengths, and float64 sums over their entries."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from academy.errors import AcademyError
from academy.problems.base import Arguments, Array, Case, Expected, KernelProblem, buffers
from academy.problems.values import signed, sum_tolerance

if TYPE_CHECKING:
    from academy.simulator.records import Report

UNIFORM = "uniform rows"
SKEWED = "skewed rows"
EMPTY_ROWS = "mostly empty rows"
HUGE_ROW = "one huge row"
BANDED = "banded"

_BAND = 1024


@dataclass(frozen=True)
class Csr:
    values: Array
    col_indices: Array
    row_ptrs: Array

    @classmethod
    def among(cls, arguments: Arguments, prefix: str = "") -> "Csr":
        arrays = buffers(arguments)
        return cls(*(arrays[prefix + name].data for name in ("values", "col_indices", "row_ptrs")))

    @property
    def lengths(self) -> Array:
        return np.diff(self.row_ptrs)

    @property
    def row_indices(self) -> Array:
        return np.repeat(np.arange(len(self.lengths), dtype=np.int32), self.lengths)

    @property
    def positions(self) -> Array:
        """Each entry's place within its row."""
        return np.asarray(np.arange(len(self.values)) - self.row_ptrs[self.row_indices])

    def sum_rows(self, terms: Array) -> Array:
        sums: Array = np.bincount(self.row_indices, terms, len(self.lengths)).astype(np.float64)
        return sums

    def times(self, x: Array) -> Expected:
        terms = self.values.astype(np.float64) * x[self.col_indices]
        return Expected(self.sum_rows(terms), self.tolerance(terms))

    def tolerance(self, terms: Array) -> Array:
        """Each row's own, by its length. An empty row must be exactly 0."""
        lengths, rows = np.unique(self.lengths, return_inverse=True)
        shares = np.array([sum_tolerance(length) for length in lengths])
        return np.asarray(shares[rows] * np.sqrt(self.sum_rows(terms**2)))


class SparseProblem(KernelProblem):
    baseline_name = "cuSPARSE"

    def review(self, case: Case, report: "Report") -> str | None:
        if not report.calls["bytes_to_host"]:
            return None
        return (
            "the call copies from the device to the host, which stalls the caller's stream.\n"
            "Let the kernels read the pointers, and size the grid from the arguments."
        )


def sparse_case(rows: int, cols: int, nnz: int, variant: str = UNIFORM) -> Case:
    return Case({"rows": rows, "cols": cols, "nnz": nnz}, variant=variant)


def random_csr(rng: np.random.Generator, rows: int, cols: int, nnz: int, variant: str) -> Csr:
    """Each row's columns are distinct and sorted."""
    width = min(cols, _BAND) if variant == BANDED else cols
    if nnz > rows * width:
        raise AcademyError(f"{nnz:,} entries do not fit in {rows:,} rows of {width:,} columns.")
    lengths = _row_lengths(rng, rows, width, nnz, variant)
    row_ptrs = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)

    # A row of n entries is cut into n stretches, and each entry lands somewhere in its own.
    position = np.arange(nnz) - np.repeat(row_ptrs[:-1], lengths)
    length = np.repeat(lengths, lengths)
    low, high = position * width // length, (position + 1) * width // length
    first_col = np.repeat(np.arange(rows) * (cols - width) // rows, lengths)
    col_indices = first_col + low + (rng.random(nnz) * (high - low)).astype(np.int64)
    return Csr(signed(rng, nnz), col_indices.astype(np.int32), row_ptrs)


def _row_lengths(rng: np.random.Generator, rows: int, width: int, nnz: int, variant: str) -> Array:
    weights = np.ones(rows)
    if variant == SKEWED:
        # Zipf's law, as in graphs of links or words: a few enormous rows, and very many short ones.
        weights = (rng.permutation(rows) + 1.0) ** -0.9
    elif variant == EMPTY_ROWS:
        weights[: rows // 8] = weights[rows // 3 : 2 * rows // 3] = weights[1::2] = 1e-12
        weights[-1] = 1e-12
    elif variant == HUGE_ROW:
        weights[rows // 2] = 9 * rows
    lengths = np.minimum(rng.multinomial(nnz, weights / weights.sum()), width)
    # What overflowed a full row goes to the first rows with room.
    added = np.minimum(np.cumsum(width - lengths), nnz - lengths.sum())
    return np.asarray(lengths + np.diff(added, prepend=0))
