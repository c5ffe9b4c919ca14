"""An order of basic blocks in which divergent lanes reconverge.

The core always runs the lanes that are furthest behind. That brings them together where a card
would, if each block comes after those that lead to it and a loop comes before all that follows it.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

Graph = dict[int, list[int]]


def rank_blocks(successors: Graph) -> dict[int, int]:
    """Each block's place in that order. The entry is block 0; unreachable blocks come last."""
    first_try = _reverse_postorder(successors.__getitem__)
    loops = _loops(successors, {block: rank for rank, block in enumerate(first_try)})

    def exits_first(block: int) -> Sequence[int]:
        return sorted(successors[block], key=lambda to: (len(loops[block] & loops[to]), -to))

    order = dict.fromkeys([*_reverse_postorder(exits_first), *successors])
    return {block: rank for rank, block in enumerate(order)}


def _reverse_postorder(successors: Callable[[int], Sequence[int]]) -> list[int]:
    order, seen, path = [], {0}, [(0, iter(successors(0)))]
    while path:
        block, rest = path[-1]
        following = next((to for to in rest if to not in seen), None)
        if following is None:
            order.append(block)
            path.pop()
        else:
            seen.add(following)
            path.append((following, iter(successors(following))))
    return order[::-1]


def _loops(successors: Graph, rank: dict[int, int]) -> dict[int, set[int]]:
    """The headers of the loops that each block is in."""
    predecessors = defaultdict(list)
    for block in rank:
        for to in successors[block]:
            predecessors[to].append(block)
    loops: dict[int, set[int]] = defaultdict(set)
    for header in rank:
        pending = [block for block in predecessors[header] if rank[block] >= rank[header]]
        if pending:
            loops[header].add(header)
        while pending:
            block = pending.pop()
            if header not in loops[block] and rank[block] > rank[header]:
                loops[block].add(header)
                pending += predecessors[block]
    return loops
