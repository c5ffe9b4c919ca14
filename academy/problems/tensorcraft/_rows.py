"""What softmax and the norms share: each row of a matrix is reduced, and then rescaled."""

from collections.abc import Mapping

import numpy as np

from academy.problems.base import Array, Case, KernelProblem
from academy.problems.values import signed

OUTLIERS = "outliers"

#: From one element to more than a block's registers or shared memory hold, with rows that suit
#: 16-byte accesses and rows that do not, more rows than a block has threads, and one shape twice.
SHAPES = (
    *((1, 1), (2, 3), (5, 32), (3, 33), (7, 100), (7, 100), (1031, 40), (3, 1024), (3, 1031)),
    *((2, 4096), (2, 4100), (2, 13_001), (2, 32_768)),
)
LONG_SHAPES = ((2, 1031), (2, 32_776), (2, 33_001), (1, 90_008))
DEBUG_SHAPES = ((1, 1), (3, 33), (2, 1032))
#: More rows than a grid can have along y.
MANY_ROWS = (70_001, 37)


def row_cases(
    *shapes: tuple[int, int], variant: str = "", scalars: Mapping[str, float] | None = None
) -> list[Case]:
    return [Case({"rows": rows, "cols": cols}, scalars or {}, variant) for rows, cols in shapes]


def headline_shapes(elements: int) -> list[tuple[int, int]]:
    return [(elements // cols, cols) for cols in (4096, 1024, 32_768)]


def draw_rows(case: Case, rng: np.random.Generator) -> Array:
    """Rows of different scales, so that one row's statistics do not fit another.

    With `OUTLIERS`, one element outweighs the rest of its row, so a reduction that misses it shows
    however long the row is. In the first row it is the last element.
    """
    rows, cols = case.sizes.values()
    x = signed(rng, rows, cols)
    x *= 1 + 2 * rng.random((rows, 1), dtype=np.float32)
    if case.variant == OUTLIERS:
        x[np.arange(rows), [cols - 1, *rng.integers(cols, size=rows - 1)]] = 700
    return x


class RowProblem(KernelProblem):
    baseline_name = "PyTorch"
    fixed_sizes = ("cols",)
    headlines = 3

    element_bytes = 4
    #: The fewest that any answer needs.
    flops_per_element: int

    def flops(self, case: Case) -> int:
        return self.flops_per_element * case.sizes["rows"] * case.sizes["cols"]

    def traffic(self, case: Case) -> int:
        return 2 * self.element_bytes * case.sizes["rows"] * case.sizes["cols"]
