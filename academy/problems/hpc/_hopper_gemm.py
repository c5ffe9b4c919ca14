"""What the two Hopper products share: C = A B', with both operands along k and a bf16 result."""

from collections.abc import Iterator

from academy.problems.base import Array, Case, Mistake

#: The most that rounding to the nearest bf16 changes a value, as a share of it.
BF16_ROUNDING = 2.0**-8


def product_case(m: int, n: int, k: int, variant: str = "") -> Case:
    return Case({"m": m, "n": n, "k": k}, variant=variant)


CASES = tuple(
    product_case(*sizes)
    for sizes in [
        (1, 1, 1),
        (5, 3, 7),
        # Aligned rows: one wgmma, one stage, and a ring that goes round more than twice.
        (64, 64, 16),
        (64, 64, 32),
        (128, 256, 128),
        (128, 256, 128),
        (256, 128, 2560),
        # Each size in turn hangs over its tiles, and then each kind of row is unaligned.
        (131, 256, 256),
        (256, 264, 256),
        (256, 256, 272),
        (130, 259, 256),
        (257, 136, 1031),
        (1, 1032, 48),
        (1031, 1, 48),
        # Several tiles for each multiprocessor, at each width of tile, with a number of steps that
        # leaves the ring part of the way round between one tile and the next.
        (35_001, 56, 336),
        (35_001, 120, 80),
        (2500, 4104, 592),
    ]
)
FULL_CASES = (product_case(4096, 4096, 4096), product_case(1531, 2053, 1027))


def product_mistakes(a: Array, b: Array, scale: "Array | float", depth: int) -> Iterator[Mistake]:
    """`depth` is the k of one wgmma, and a stage holds four of them."""
    k, stage = a.shape[1], 4 * depth
    yield Mistake("c", scale * (a @ b.reshape(k, -1)), "`b` is read as k x n, not as n x k")
    last = slice((k - 1) // stage * stage, k)
    yield Mistake("c", scale * (a[:, last] @ b[:, last].T), "the sums start again at every stage")
    first = [i for i in range(k) if i % stage < depth]
    what = "the descriptors stay at the start of the stage for all four wgmma"
    yield Mistake("c", 4 * scale * (a[:, first] @ b[:, first].T), what)
