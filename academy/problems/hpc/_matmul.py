"""What the tuned matrix products share."""

from academy.problems.base import Case

AFTER_OPERANDS = ("float*", "int", "int", "int", "float", "float")


def product(m: int, n: int, k: int, alpha: float = 1.5, beta: float = -0.75) -> Case:
    return Case({"m": m, "n": n, "k": k}, {"alpha": alpha, "beta": beta})


#: The headline; too few tiles to fill a card; past the L2 cache; unaligned rows; skinny.
BENCH_CASES = tuple(
    product(*sizes, alpha=1, beta=0)
    for sizes in [(4096,) * 3, (1024,) * 3, (8192,) * 3, (4095,) * 3, (8192, 128, 4096)]
)
