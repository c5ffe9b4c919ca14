"""Streams. Work runs at once, in the order asked for; what matters is what it would wait for.

Sets of work are integers with a bit for each piece.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from academy.simulator.native import U32, core
from academy.simulator.records import Dim3, Operation
from academy.simulator.sources import Stack

if TYPE_CHECKING:
    from academy.simulator.program import Kernel


@dataclass(frozen=True)
class Work:
    kind: Literal["kernel", "copy", "memset", "allocation", "free", "host", "event"]
    name: str
    stack: Stack
    #: Called with the handle of the stream that it runs on.
    action: Callable[[int], None]
    kernel: "Kernel | None" = None
    grid: Dim3 = (1, 1, 1)
    block: Dim3 = (1, 1, 1)
    dynamic_shared_bytes: int = 0
    parameters: bytes = b""
    #: False for the simulator's own uploads and downloads.
    by_user: bool = True
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    #: For a graph's node that records, or waits for, an event outside the graph.
    records: "Event | None" = None
    awaits: "Event | None" = None


@dataclass(eq=False)
class Graph:
    """Each node is work, and the nodes that it waits for."""

    nodes: list[tuple[Work, frozenset[int]]] = field(default_factory=list)


@dataclass(frozen=True)
class Point:
    """A moment on a stream. Inside a capture, `latest` numbers the graph's nodes instead."""

    done: int = 0
    latest: frozenset[int] = frozenset()
    graph: Graph | None = None

    def joined(self, other: "Point") -> "Point":
        if self.graph or other.graph:
            latest = (point.latest for point in (self, other) if point.graph)
            return Point(self.done, frozenset().union(*latest), self.graph or other.graph)
        newest = {i for i in self.latest if not other.done >> i & 1 or i in other.latest}
        newest |= {i for i in other.latest if not self.done >> i & 1}
        return Point(self.done | other.done, frozenset(newest))


@dataclass(eq=False)
class Stream:
    handle: int
    #: Whether it and the default stream wait for each other.
    blocking: bool
    point: Point = Point()
    priority: int = 0


@dataclass(eq=False)
class Event:
    timed: bool
    point: Point | None = None


class Timeline:
    def __init__(self) -> None:
        self.default = Stream(0, blocking=False)
        self.blocking: list[Stream] = []
        #: What the host has waited for, and so all later work comes after.
        self.host = Point()
        self._works: list[Work] = []
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._operations: dict[int, tuple[Work, int, frozenset[int]]] = {}
        self._everything = Point()
        self._guarded = False

    def position(self, stream: Stream) -> Point:
        """What new work on the stream would wait for."""
        point = stream.point
        implied = self.blocking if stream is self.default else [self.default] * stream.blocking
        for other in implied:
            if not point.graph and not other.point.graph:
                point = point.joined(other.point)
        return point

    def submit(self, stream: Stream, work: Work) -> None:
        point = self.position(stream)
        if point.graph:
            stream.point = Point(point.done, frozenset([len(point.graph.nodes)]), point.graph)
            point.graph.nodes.append((work, point.latest))
        else:
            stream.point = self._run(work, stream.handle, point)

    def replay(self, stream: Stream, graph: Graph) -> None:
        start = end = self.position(stream)
        finished: list[Point] = []
        for work, after in graph.nodes:
            point = start
            for node in after:
                point = point.joined(finished[node])
            if work.awaits and work.awaits.point and not work.awaits.point.graph:
                point = point.joined(work.awaits.point)
            finished.append(self._run(work, stream.handle, point))
            if work.records:
                work.records.point = finished[-1]
            end = end.joined(finished[-1])
        stream.point = end

    def wait(self, point: Point | None = None) -> None:
        """The host waits for that point, or for everything."""
        self.host = self.host.joined(point or self._everything)
        self._guarded = False

    def guard_host(self, *, watch: bool) -> None:
        """Host code is about to run: it must keep off the memory of what it has not waited for."""
        if not self._guarded or not watch:
            self._begin(self.host.done)
        if not self._guarded and watch:
            core().sim_guard_host_memory()
            self._guarded = True

    def work_at(self, time: int) -> Work | None:
        """What ran at one of the core's times. None means the host's own code."""
        index = bisect_right(self._starts, time) - 1
        return self._works[index] if index >= 0 and time <= self._ends[index] else None

    def take_operations(self) -> list[Operation]:
        taken, self._operations = self._operations, {}
        numbers = {index: number for number, index in enumerate(taken)}
        return [
            Operation(
                work.kind,
                work.name,
                stream,
                tuple(sorted(numbers[i] for i in after if i in numbers)),
                work.bytes_to_device,
                work.bytes_to_host,
            )
            for work, stream, after in taken.values()
        ]

    def _run(self, work: Work, handle: int, after: Point) -> Point:
        after, index = after.joined(self.host), len(self._works)
        self._starts.append(self._begin(after.done))
        self._works.append(work)
        self._ends.append(2**32)
        if work.by_user:
            self._operations[index] = work, handle, after.latest
        try:
            work.action(handle)
        finally:
            self._ends[index] = core().sim_now()
        point = Point(after.done | 1 << index, frozenset([index]))
        self._everything = self._everything.joined(point)
        return point

    def _begin(self, done: int) -> int:
        self._guarded = False
        runs = _runs(self._everything.done & ~done)
        times = [time for first, last in runs for time in (self._starts[first], self._ends[last])]
        return int(core().sim_begin((U32 * len(times))(*times), len(times) // 2))


def _runs(bits: int) -> Iterator[tuple[int, int]]:
    """The first and last member of each stretch of neighbours."""
    while bits:
        lowest = bits & -bits
        above = bits + lowest
        yield lowest.bit_length() - 1, (above & -above).bit_length() - 2
        bits &= above
