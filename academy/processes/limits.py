"""What a process may use, and whose doing it is when it is stopped.

Code is judged only by what a busy machine cannot change: CPU time, memory and output. The wall
clock ends a wait, but says nothing about the code.
"""

import signal
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import psutil

#: Every right answer fits in this. A limit below it says more about the machine than the code.
_ENOUGH_MEMORY = 4 << 30


def _default_memory() -> int:
    return min(8 << 30, psutil.virtual_memory().total * 3 // 4)


@dataclass(frozen=True)
class ProcessLimits:
    """The processes that it starts count as part of it."""

    #: Wall-clock seconds for one request.
    seconds: float
    #: Seconds of CPU time, in user mode, without a sign of life. The system's time is left out,
    #: as that goes to moving arrays and to paging, and grows when memory is short.
    silence: float | None = None
    memory_bytes: int = field(default_factory=_default_memory)
    output_bytes: int = 16 << 20
    processes: int | None = None
    #: Where it may write, and how much in all.
    folders: tuple[Path, ...] = ()
    folder_bytes: int = 1 << 30
    #: Seconds of CPU time for one request.
    cpu_seconds: float | None = None
    #: Wall-clock seconds for which it may be suspended, or asleep without a sign of life.
    idle_seconds: float | None = None
    #: The user chose `seconds`, so to pass it is the program's failure.
    timeout: bool = False


Breach = Literal[
    "seconds",
    "asleep",
    "suspended",
    "cpu",
    "silence",
    "memory",
    "hoarding",
    "output",
    "flooding",
    "processes",
    "files",
    "reader gone",
]


def describe_breach(breach: Breach, limits: ProcessLimits) -> str:
    """It continues "The call ..." or "nvcc ..."."""
    idle = f"{limits.idle_seconds or 0:g} s"
    allocates, prints = "look for a loop that allocates", "look for a printf in a loop"
    return {
        "seconds": f"did not end within the time limit of {limits.seconds:g} s",
        "asleep": f"was asleep for {idle}, and was stopped",
        "suspended": f"was suspended for {idle}, and was stopped",
        "cpu": f"did not end within the time limit of {limits.cpu_seconds or 0:g} s of CPU time",
        "silence": "hung in host code, and was stopped: look for a loop that never ends",
        "memory": f"went past the memory limit of {limits.memory_bytes / 2**30:.3g} GiB",
        "hoarding": f"kept taking memory, and was stopped short of the memory limit: {allocates}",
        "output": f"went past the output limit of {limits.output_bytes / 2**20:.3g} MiB",
        "flooding": f"kept printing, and was stopped short of the output limit: {prints}",
        "processes": f"went past the limit of {limits.processes} processes",
        "files": f"went past the limit of {limits.folder_bytes / 2**30:.3g} GiB of files",
        "reader gone": "was stopped, as nothing was reading its output",
    }[breach]


def describe_trouble(status: int, breach: Breach | None, limits: ProcessLimits) -> str | None:
    """Why an ending says nothing about the code, if so. It continues "The worker ..."."""
    if breach is None:
        if -status not in (signal.SIGKILL, signal.SIGTERM):
            return None
        name = signal.Signals(-status).name
        return f"was killed ({name}), by another process or because the machine ran out of memory."
    words = describe_breach(breach, limits)
    if breach == "seconds" and not limits.timeout:
        return f"{words} by the wall clock. The machine may be too busy."
    if breach == "asleep":
        return f"{words}. If that happens again, look in host code for a sleep or a deadlock."
    if breach == "memory" and limits.memory_bytes == _default_memory() < _ENOUGH_MEMORY:
        return f"{words}, which is all that this machine can spare."
    return f"{words}." if breach == "suspended" else None
