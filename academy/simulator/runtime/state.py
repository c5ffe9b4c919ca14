"""The simulated device as the runtime's calls see it."""

import ctypes
import itertools
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeVar

from academy.simulator.allocations import Allocation, Allocations
from academy.simulator.diagnosis.ledger import Ledger
from academy.simulator.diagnosis.scene import Scene
from academy.simulator.native import write_stream
from academy.simulator.program import Kernel, Module, Program
from academy.simulator.records import Dim3, Finding, Launch, Limits, Sample, Site
from academy.simulator.sampling import Sampling
from academy.simulator.sources import Sources, Stack
from academy.simulator.timeline import Graph, Point, Stream, Timeline, Work
from academy.simulator.toolkit import enumerators

T = TypeVar("T")
_LEGACY, _PER_THREAD = 1, 2


class CudaError(Exception):
    """A runtime call fails. With a reason, that is a finding too."""

    def __init__(
        self,
        name: str,
        reason: str = "",
        advice: str = "",
        kind: str = "api-misuse",
        related: Site | None = None,
    ) -> None:
        super().__init__(name)
        self.name, self.reason, self.advice, self.kind = f"cudaError{name}", reason, advice, kind
        self.related = related


class CaptureMode(IntEnum):
    GLOBAL, THREAD_LOCAL, RELAXED = 0, 1, 2


@dataclass(eq=False, kw_only=True)
class Capture(Graph):
    """A graph, and how it is or was captured."""

    origin: Stream
    mode: int
    #: The host thread and the call that began it.
    thread: int
    stack: Stack
    #: The streams that have joined it, and where each stood before.
    members: dict[Stream, Point]
    handle: int = 0
    invalidated: bool = False
    allocations: list[Allocation] = field(default_factory=list)


@dataclass
class HostThread:
    last_error: int = 0
    #: What `<<<…>>>` has asked for, until the kernel's stub picks it up.
    configurations: list[tuple[int, ...]] = field(default_factory=list)
    capture_mode: int = CaptureMode.GLOBAL
    #: Its cudaStreamPerThread, once it has used that.
    stream: Stream | None = None


@dataclass
class Settings:
    """What a program can set on the device, with the values that it starts with."""

    #: cudaDeviceMapHost and cudaDeviceLmemResizeToMax.
    flags: int = 0x18
    cache_config: int = 0
    #: By cudaLimit: the stack, printf's buffer, the heap, two limits of dynamic parallelism, the
    #: L2 cache's fetch size and its persisting part.
    limits: list[int] = field(default_factory=lambda: [1024, 1 << 20, 8 << 20, 2, 2048, 64, 0])


@dataclass(frozen=True)
class Observers:
    on_finding: Callable[[Finding], None] | None
    on_launch: Callable[[Launch], None] | None
    on_progress: Callable[[str, int, int], None] | None
    trace_block: Dim3 | None
    on_sample: Callable[[Sample], None] | None = None


class Runtime:
    def __init__(self, limits: Limits, user_files: Sequence[Path], observers: Observers) -> None:
        self.limits = limits
        self.observers = observers
        self.allocations = Allocations()
        self.timeline = Timeline()
        self.program = Program(self.allocations, Sources(user_files))
        self.scene = Scene(self.program, self.timeline)
        self.ledger = Ledger(self.scene, observers.on_finding)
        self.lock = threading.RLock()
        #: By the address of each one's counterpart in host code.
        self.kernels: dict[int, Kernel] = {}
        self.variables: dict[int, tuple[Module, str]] = {}
        self.handles: dict[int, object] = {}
        #: Those that have begun and not ended.
        self.captures: list[Capture] = []
        self.settings = Settings()
        self.heap_bytes = 0
        self.literals: dict[int, bytes] = {}
        #: Raised inside a callback, where it cannot travel; the simulator raises it again.
        self.failure: BaseException | None = None
        #: What to do once nothing more can be simulated.
        self.on_halt: Callable[[], None] | None = None
        self._numbers = itertools.count(0x1000, 0x10)
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forgets all that belongs to one report."""
        self.threads: dict[int, HostThread] = defaultdict(HostThread)
        self.launches: list[Launch] = []
        self.calls: Counter[str] = Counter()
        self.started = time.monotonic()
        self.executed = 0
        self.sampling = Sampling()
        self.printed = 0
        self.unflushed: list[tuple[Work, bytes]] = []
        self.halted = False
        #: The error that a kernel has died of, and whether the host has waited and so met it.
        self.fault: str | None = None
        self.fault_seen = False

    @property
    def thread(self) -> HostThread:
        return self.threads[threading.get_native_id()]

    def halt(self, finding: Finding) -> None:
        """Reports why nothing more will be launched. What kernels printed may explain it."""
        self.flush_output()
        self.ledger.settle()
        self.ledger.add(finding)
        self.halted = True

    def new_handle(self, target: object) -> int:
        handle = next(self._numbers)
        self.handles[handle] = target
        return handle

    def lookup(self, handle: int, kind: type[T]) -> T:
        found = self.handles.get(handle)
        if not isinstance(found, kind):
            noun = kind.__name__.lower()
            advice = (
                f"Create the {noun} before using it. Destroy it, or call cudaDeviceReset, only "
                "after its last use."
            )
            raise CudaError("InvalidResourceHandle", f"that is not a live {noun}", advice)
        return found

    def new_stream(self, *, blocking: bool) -> Stream:
        stream = Stream(0, blocking)
        stream.handle = self.new_handle(stream)
        if blocking:
            self.timeline.blocking.append(stream)
        return stream

    def stream(self, handle: int) -> Stream:
        if handle in (0, _LEGACY):
            return self.timeline.default
        if handle == _PER_THREAD:
            thread = self.thread
            thread.stream = thread.stream or self.new_stream(blocking=True)
            return thread.stream
        return self.lookup(handle, Stream)

    def wait(self, point: Point | None = None) -> None:
        """The host waits. Only now does it see what kernels printed, or that one died."""
        self.timeline.wait(point)
        self.flush_output()
        if self.fault:
            self.fault_seen = True
            raise CudaError(self.fault)

    def synchronize(self, point: Point | None = None) -> None:
        """As `wait`, at the program's request."""
        self.calls["host_synchronizations"] += 1
        self.wait(point)

    def flush_output(self) -> None:
        if self.unflushed:
            write_stream("stdout", b"".join(text for _, text in self.unflushed))
            self.unflushed.clear()


def require(condition: bool, reason: str, advice: str = "") -> None:
    if not condition:
        raise CudaError("InvalidValue", reason, advice)


def check_flags(flags: int, allowed: int) -> None:
    reason = f"{flags:#x} is not a combination of its flags"
    require(not flags & ~allowed, reason, "Pass the flags' names, and check the arguments' order.")


def check_enumerator(value: int, prefix: str) -> None:
    known = any(
        number == value and name.startswith(prefix) for name, number in enumerators().items()
    )
    require(known, f"{value} is not one of the `{prefix}…` values", "Pass the value by its name.")


def check_pointer(address: int) -> None:
    require(address != 0, "the pointer for its result is null", "Pass a variable's address.")


def put(address: int, value: float, kind: Any = ctypes.c_uint64) -> None:
    """Stores a result where the caller asked for it."""
    check_pointer(address)
    kind.from_address(address).value = value


def put_int(address: int, value: int) -> None:
    put(address, value, ctypes.c_int32)


def get_int(address: int) -> int:
    require(address != 0, "an argument is a null pointer", "Pass a variable's address.")
    return ctypes.c_int32.from_address(address).value
