"""The counters against their definitions, on random access patterns."""

import random
from collections import Counter

import numpy as np
import pytest

pytestmark = pytest.mark.slow


def wavefronts(indices, width):
    """Returns how many a shared load takes, and how many it would without conflicts."""
    active = {lane: index for lane, index in enumerate(indices) if index >= 0}
    together = min(32, 128 // width)
    if any(
        all(active.get(lane ^ by, index) == index for lane, index in active.items())
        for by in (1, 2)
    ):
        together *= 2
    words = {lane // together: set() for lane in active}
    for lane, index in active.items():
        words[lane // together] |= {(index * width + byte) // 4 for byte in range(width)}
    return sum(max(Counter(word % 32 for word in each).values()) for each in words.values()), len(
        words
    )


def pattern(rng):
    group, stride, start = (
        rng.choice([1, 1, 2, 4, 32]),
        rng.choice([1, 2, 3, 4, 8, 32]),
        rng.randrange(9),
    )
    indices = [(start + lane // group * stride) % 256 for lane in range(32)]
    for lane in rng.sample(range(1, 32), rng.choice([0, 0, 3, 20])):
        indices[lane] = rng.choice([-1, -1, rng.randrange(256)])
    return indices


@pytest.mark.parametrize("width", [2, 4, 8, 16])
def test_sectors_wavefronts_and_bytes(scripted, width):
    rng = random.Random(width)
    for _ in range(100):
        indices = pattern(rng)
        memory = {name: np.zeros(256 * width, np.uint8) for name in ("source", "out")}
        report, _ = scripted(
            "gather_elements", indices=np.array(indices, np.int32), **memory, width=width
        )
        (launch,) = report.launches
        active = [index for index in indices if index >= 0]
        total, fewest = wavefronts(indices, width)
        expected = {
            # The indices themselves take one request of four sectors.
            "global_load_requests": 2,
            "global_load_sectors": 4 + len({index * width // 32 for index in active}),
            "global_store_bytes": 2 * width * len(active),
            f"shared_load_bytes_{width}": width * len(active),
            "shared_load_wavefronts": total,
            "shared_load_bank_conflicts": total - fewest,
            "divergent_branches": len(active) < 32,
            "barriers": 1,
        }
        assert {name: launch.counters[name] for name in expected} == expected, indices
        assert all(
            sum(line.counters.get(name, 0) for line in launch.lines) == expected[name]
            for name in expected
        )
        (traced,) = (r for r in launch.trace if launch.arrays[r.array].name == "source")
        assert traced.offsets == tuple(max(index * width, -1) for index in indices)


def test_lanes_that_part_in_a_loop_meet_again_after_it(scripted):
    rng = np.random.default_rng(0)
    for _ in range(30):
        trips = rng.integers(0, 12, 32, np.int32)
        report, out = scripted("diverge", trips=trips, out=np.zeros(32, np.int32), fetch="out")
        expected = list(range(32))
        for lane, rounds in enumerate(trips):
            for i in range(rounds):
                if expected[lane] % 4 != 1 and expected[lane] <= 500:
                    expected[lane] = expected[lane] * 3 + int(trips[i])
        assert out.tolist() == expected
        assert report.launches[0].counters["global_store_requests"] == 1
