"""Profiles that several test files share: one from a real run, the others made by hand."""

from functools import cache
from pathlib import Path

from academy.profiling import profile_program
from academy.simulator.records import Array, Launch, Request

PATTERNS = Path(__file__).with_name("patterns.cu")


@cache
def patterns():
    return profile_program(PATTERNS, ["race"])


def launches_of(kernel):
    return [launch for launch in patterns().launches if launch.kernel == kernel]


def request(offsets, *, width=4, cost=1, array=0, store=False, warp=0, line=0, file="", bank=0):
    offsets = [*offsets, *[-1] * 32][:32]
    return Request(str(file), line, warp, 0, array, bank, store, width, tuple(offsets), cost)


def array(name="a", space="global", shape=(64, 64)):
    return Array(name, space, 4 * shape[0] * shape[1], shape, 4, {})


def launch(trace, arrays=None, lines=(), **counters):
    arrays = tuple(arrays or [array()])
    counters = {"warp_instructions": 1, **counters}
    return Launch("k", "k", (1, 1, 1), (64, 1, 1), 0, 0, counters, lines, arrays, tuple(trace))
