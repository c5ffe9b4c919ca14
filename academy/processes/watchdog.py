"""Passes on a process's output, and kills it when it goes past a limit."""

import os
import select
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import psutil

Sink = Callable[[bytes], None]

_POLL_SECONDS = 0.05
_LEAST_FILE_BYTES = 256 << 10
#: A process that sleeps or waits for a lock uses no CPU time, so wall time counts at this rate.
_WALL_SECONDS_PER_CPU_SECOND = 3


def _default_memory() -> int:
    return min(8 << 30, psutil.virtual_memory().total * 3 // 4)


@dataclass(frozen=True)
class ProcessLimits:
    #: Wall-clock seconds for one request.
    seconds: float
    #: Seconds without a sign of life. These are CPU seconds, which a busy machine does not use up.
    silence: float | None = None
    memory_bytes: int = field(default_factory=_default_memory)
    output_bytes: int = 16 << 20
    #: With a limit on the processes that it starts, their memory and CPU time count as its own.
    processes: int | None = None
    #: Where it may write, and how much in all.
    folders: tuple[Path, ...] = ()
    folder_bytes: int = 1 << 30


Breach = Literal["seconds", "silence", "memory", "output", "processes", "files", "reader gone"]


class Watchdog:
    """`sinks` maps the read end of each of the process's pipes to where its bytes go."""

    def __init__(
        self,
        pid: int,
        limits: ProcessLimits,
        sinks: Mapping[int, Sink],
        on_exit: Callable[[], None],
    ) -> None:
        self.breach: Breach | None = None
        self._process = psutil.Process(pid)
        self._family = [self._process]
        self._limits = limits
        self._sinks = dict(sinks)
        self._on_exit = on_exit
        self._written = 0
        self._draining = threading.Lock()
        self._started: float | None = None
        self._heard = (0.0, 0.0)
        self._silence_expected = False
        for pipe in sinks:
            os.set_blocking(pipe, False)
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()

    def start_clock(self) -> None:
        self.heard()
        self._started = time.monotonic()

    def stop_clock(self) -> None:
        self._started = None

    def heard(self, *, expect_silence: bool = False) -> None:
        with suppress(psutil.NoSuchProcess):
            self._heard = (time.monotonic(), self._cpu_seconds())
        self._silence_expected = expect_silence

    def drain(self) -> None:
        """Pass on everything that the process has written so far."""
        with self._draining:
            for pipe, sink in list(self._sinks.items()):
                with suppress(BlockingIOError):
                    while data := os.read(pipe, 1 << 16):
                        self._deliver(sink, data)
                    del self._sinks[pipe]

    def kill(self) -> None:
        """End the process and any that it started."""
        with suppress(psutil.NoSuchProcess):
            for process in [*self._process.children(recursive=True), self._process]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def join(self) -> None:
        self._thread.join()

    def _deliver(self, sink: Sink, data: bytes) -> None:
        room = self._limits.output_bytes - self._written
        self._written += len(data)
        try:
            if room > 0:
                sink(data[:room])
        except BrokenPipeError:
            self._stop("reader gone")
        if len(data) > room:
            self._stop("output")

    def _stop(self, breach: Breach) -> None:
        self.breach = self.breach or breach
        self.kill()

    def _watch(self) -> None:
        with suppress(psutil.NoSuchProcess):
            while self._process.status() != psutil.STATUS_ZOMBIE:
                select.select(list(self._sinks), [], [], _POLL_SECONDS)
                self.drain()
                if breach := self._find_breach():
                    self._stop(breach)
        self.drain()
        self._on_exit()

    def _find_breach(self) -> Breach | None:
        limits = self._limits
        if limits.processes:
            self._family = [self._process, *self._process.children(recursive=True)]
            if len(self._family) > limits.processes:
                return "processes"
        if self._summed(lambda process: process.memory_info().rss) > limits.memory_bytes:
            return "memory"
        if sum(map(_bytes_in, limits.folders)) > limits.folder_bytes:
            return "files"
        started, now = self._started, time.monotonic()
        if started is None:
            return None
        if now - started > self._limits.seconds:
            return "seconds"
        if self._silence_expected:
            return None
        wall, cpu = self._heard
        # One that is only waiting for a core is not hung, however busy the machine is.
        asleep = not self._summed(lambda process: process.status() == psutil.STATUS_RUNNING)
        waited = asleep * (now - wall) / _WALL_SECONDS_PER_CPU_SECOND
        silence = max(self._cpu_seconds() - cpu, waited)
        return "silence" if self._limits.silence and silence > self._limits.silence else None

    def _cpu_seconds(self) -> float:
        return self._summed(lambda process: sum(process.cpu_times()[:2]))

    def _summed(self, measure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in self._family:
            with suppress(psutil.NoSuchProcess):
                total += measure(process)
        return total


def describe_breach(breach: Breach, limits: ProcessLimits) -> str:
    """It continues "The call ..." or "nvcc ..."."""
    return {
        "seconds": f"did not end within the time limit of {limits.seconds:g} s",
        "silence": "hung in host code, and was stopped: look for a loop that never ends, "
        "or for a printf in a kernel's inner loop",
        "memory": f"went past the memory limit of {limits.memory_bytes / 2**30:.3g} GiB",
        "output": f"went past the output limit of {limits.output_bytes / 2**20:.3g} MiB",
        "processes": f"went past the limit of {limits.processes} processes",
        "files": f"went past the limit of {limits.folder_bytes / 2**30:.3g} GiB of files",
        "reader gone": "was stopped, as nothing was reading its output",
    }[breach]


def _bytes_in(folder: Path) -> int:
    """Each file counts for something, so that a great many small ones are too much as well."""
    total = 0
    for parent, folders, files in os.walk(folder):
        for name in (*folders, *files):
            with suppress(OSError):
                total += max(_LEAST_FILE_BYTES, Path(parent, name).lstat().st_size)
    return total
