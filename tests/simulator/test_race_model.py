"""The race detector against a brute-force model, which compares every pair of accesses."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pytest

THREADS, BLOCKS, CELLS = 64, 2, 4
READ, WRITE, ATOMIC, WRITE_BYTE, READ_WIDE, HAND_OVER = range(1, 7)
#: For each kind of sync, how many neighbouring threads it joins.
NONE, BLOCK, WARP, HALF_WARP = range(4)
REACH = {NONE: 1, BLOCK: 64, WARP: 32, HALF_WARP: 16}
#: Few threads, near and far, so that they meet often.
CAST = (0, 1, 2, 17, 32, 33, 64, 65, 96)

pytestmark = pytest.mark.slow


@dataclass(frozen=True)
class Deed:
    step: int
    thread: int
    action: int
    shared: bool
    cell: int

    @property
    def memory(self):
        return ("tile", self.thread // THREADS) if self.shared else ("cells", 0)

    @property
    def bytes(self):
        if self.action == WRITE_BYTE:
            return {4 * self.cell + self.thread % 4}
        start, size = (self.cell // 2 * 8, 8) if self.action == READ_WIDE else (4 * self.cell, 4)
        return set(range(start, start + size))


def racy_arrays(deeds, syncs, tickets):
    def reaches(a, b):
        if (
            a.action == b.action == HAND_OVER
            and tickets[a.step, a.thread] < tickets[b.step, b.thread]
        ):
            return True
        joined = (
            a.thread // REACH[sync] == b.thread // REACH[sync] for sync in syncs[a.step : b.step]
        )
        return any(joined)

    before = np.array([[reaches(a, b) for b in deeds] for a in deeds])
    for _ in deeds:
        before |= before @ before
    return {
        a.memory[0]
        for (i, a), (j, b) in itertools.combinations(enumerate(deeds), 2)
        if HAND_OVER not in (a.action, b.action)
        and a.memory == b.memory
        and a.bytes & b.bytes
        and not {a.action, b.action} <= {READ, READ_WIDE}
        and {a.action, b.action} != {ATOMIC}
        and not (before[i, j] or before[j, i])
    }


def compare(scripted, deeds, syncs):
    script = np.zeros((len(syncs), BLOCKS * THREADS, 4), np.int32)
    for number, deed in enumerate(deeds, start=1):
        script[deed.step, deed.thread] = deed.action, deed.shared, deed.cell, number
    report, tickets = scripted(
        "follow_script",
        script=script,
        syncs=np.array(syncs, np.int32),
        steps=len(syncs),
        cells=np.zeros(CELLS, np.int32),
        counter=np.zeros(1, np.int32),
        tickets=np.zeros(script.shape[:2], np.int32),
        fetch="tickets",
    )
    assert {finding.kind for finding in report.findings} <= {"race"}
    return {finding.array for finding in report.findings}, racy_arrays(deeds, syncs, tickets)


def draw(rng, count, actions, steps):
    moments = rng.sample(list(itertools.product(range(steps), CAST)), count)
    shared = rng.random() < 0.5
    return [
        Deed(step, thread, rng.choice(actions), shared, rng.randrange(CELLS))
        for step, thread in moments
    ]


def test_with_barriers_it_finds_exactly_the_models_races(scripted):
    rng, outcomes = random.Random(1), Counter()
    for _ in range(600):
        syncs = rng.choices([NONE, BLOCK, WARP], k=4)
        actions = rng.choice(
            [[READ] * 6 + [WRITE], [ATOMIC] * 4 + [READ], list(range(READ, HAND_OVER))]
        )
        deeds = draw(rng, rng.randint(2, 12), actions, len(syncs))
        found, expected = compare(scripted, deeds, syncs)
        assert found == expected, (deeds, syncs)
        outcomes[len(expected)] += 1
    assert min(outcomes[racy] for racy in (0, 1)) > 150


def test_with_hand_overs_it_orders_two_accesses_as_the_model_does(scripted):
    rng, outcomes = random.Random(2), Counter()
    for _ in range(600):
        syncs = rng.choices([NONE, NONE, BLOCK, WARP, HALF_WARP], k=6)
        first, second, *others = draw(rng, 14, [HAND_OVER], len(syncs))
        pair = [
            Deed(deed.step, deed.thread, action, first.shared, 0)
            for deed, action in ((first, WRITE), (second, rng.choice([READ, WRITE])))
        ]
        found, expected = compare(scripted, pair + others, syncs)
        assert found == expected, (pair, others, syncs)
        outcomes[bool(expected), bool(racy_arrays(pair, syncs, None))] += 1
    assert outcomes[True, True] > 50, "too few races"
    assert outcomes[False, True] > 20, "too few that only a hand-over prevented"


def test_it_never_invents_a_race(scripted):
    rng, raised = random.Random(3), 0
    for _ in range(400):
        syncs = rng.choices([NONE, BLOCK, WARP, HALF_WARP], k=6)
        deeds = draw(
            rng, rng.randint(4, 24), [*range(READ, HAND_OVER), *[HAND_OVER] * 6], len(syncs)
        )
        found, expected = compare(scripted, deeds, syncs)
        assert found <= expected, (deeds, syncs)
        raised += bool(found)
    assert raised > 100
