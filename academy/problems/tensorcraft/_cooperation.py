"""Budget metrics for operations over `n` elements in which all the threads must cooperate."""

import math

from academy.problems.work import Metric, Work

_WARP = 32


def _blocks(work: Work) -> int:
    busiest = max(work.launches, key=lambda launch: launch.counters["global_load_bytes"])
    return math.prod(busiest.grid)


COOPERATION_METRICS = {
    "atomics_per_thousand": Metric(
        "Global atomics per 1,000 elements",
        lambda work: 1000 * (work.counted["global_atomic_bytes"] // 4) / work.sizes["n"],
    ),
    "barriers_per_element": Metric(
        "Times that a thread waits at a barrier, per element",
        lambda work: _WARP * work.counted["barriers"] / work.sizes["n"],
    ),
    # One thread that does everything needs no atomics and no barriers.
    "blocks": Metric("Blocks in the launch that loads most", _blocks),
}
