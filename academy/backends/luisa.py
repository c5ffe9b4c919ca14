"""Running Python that uses LuisaCompute, in a watched process, on Luisa's CPU back end.

The process is needed: Luisa aborts on many errors, and a kernel's loop may never end.
"""

import ctypes.util
import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from academy.backends.worker import Worker, WorkerEndedError
from academy.invocation import python_command
from academy.processes.limits import ProcessLimits
from academy.toolchain.cache import cache_dir

LIMITS = ProcessLimits(seconds=900, cpu_seconds=120, idle_seconds=30)
#: What the back end links against, and Debian's package for each.
_LIBRARIES = {"vulkan": "libvulkan1", "SM": "libsm6", "Xext": "libxext6"}
#: Luisa says this at every start, though nothing here opens a window.
_NOISE = "failed to load swapchain"


def missing_for_luisa() -> str | None:
    """What is missing and how to get it."""
    steps = []
    if importlib.util.find_spec("luisa") is None:
        install = python_command("-m", "pip", "install", "luisa-python==0.3.7")
        steps.append(f"`{install}` (Python 3.12 or older, on x86-64)")
    packages = [name for stem, name in _LIBRARIES.items() if not ctypes.util.find_library(stem)]
    if not all(_compilers().values()):
        packages.append("clang-14")
    if packages:
        steps.append(f"`sudo apt install {' '.join(packages)}`")
    return f"Needs luisa-python and its CPU back end. Run {' and '.join(steps)}." if steps else None


@contextmanager
def luisa_folder() -> Iterator[Path]:
    """An empty folder for one run. It is in the cache because programs may be run from there."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_dir(), prefix="luisa-") as folder:
        yield Path(folder).resolve()


def run_luisa(folder: Path, *arguments: str | Path) -> tuple[WorkerEndedError, str]:
    """How `luisa_host.py` ended, given these arguments, and what it printed."""
    # Luisa keeps its shaders beside the process's executable, and aborts if that is in /usr/bin.
    # Started by a copy of the dynamic loader, Python has its executable in `folder`.
    loader = next(m.path for m in psutil.Process().memory_maps() if "/ld-" in m.path)
    python = [str(shutil.copy(loader, folder)), sys.executable, "-B", "-P", "-u"]
    settings = [f"{name}={path}" for name, path in _compilers().items()]
    host = ["-m", "academy.backends.luisa_host", *map(str, (folder, *arguments))]
    with Worker(LIMITS) as worker:
        ending = worker.run_program(Path("/usr/bin/env"), [*settings, *python, *host])
        lines = "".join(worker.take_output()).splitlines(keepends=True)
    said = "".join(line for line in lines if not line.startswith(_NOISE))
    # What follows is a backtrace of Luisa's own code.
    return ending, said.partition("set LUISA_BACKTRACE=1")[0]


def _compilers() -> dict[str, str | None]:
    """Luisa would look for LLVM under a name that only a development package provides."""
    found = {
        "LUISA_CLANG_PATH": shutil.which("clang-14"),
        "LUISA_LLVM_PATH": next(map(str, Path("/usr/lib").glob("*/libLLVM-14.so.1")), None),
    }
    return {name: os.environ.get(name) or path for name, path in found.items()}
