"""The machine's trouble is no compile error, and is not remembered."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from academy.errors import MachineError
from academy.toolchain import CompileError, Target, build, builds, cache
from academy.toolchain.trouble import raise_machine_trouble, run_tool
from tests.classroom.handins import needs_sandbox

OBJECT = Target(("-arch=compute_80", "-c"), ".o")
KILLED = "gcc: fatal error: Killed signal terminated program cc1plus"
FULL = "fatal error: error writing to a.s: No space left on device"


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "a.cu").write_text("__global__ void nothing() {}\n")
    return tmp_path / "a.cu"


def entries():
    return [path for path in cache.entry("").iterdir() if path.suffix != ".lock"]


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["nvcc", "cc1plus", "cudafe++", "cicc"])
def test_a_killed_compiler(source, victim):
    with ThreadPoolExecutor() as pool:
        building = pool.submit(build, source, OBJECT)
        while not building.done():
            with suppress(psutil.Error):
                for child in psutil.Process().children(recursive=True):
                    if child.name() == victim and Path(child.cwd()).is_relative_to(source.parent):
                        child.kill()
            with suppress(TimeoutError):
                building.exception(timeout=0.02)
    with pytest.raises(MachineError, match="nvcc was killed"):
        building.result()
    assert entries() == []


def test_the_time_limit(source, monkeypatch):
    monkeypatch.setattr(builds, "TIME_LIMIT", 0)
    with pytest.raises(MachineError, match="time limit"):
        build(source, OBJECT)
    assert entries() == []


@needs_sandbox
@pytest.mark.slow
@pytest.mark.parametrize("kilobytes", [4, 2000])
def test_a_full_disk(source, kilobytes):
    script = "from academy.toolchain import *; import pathlib; "
    script += f"build(pathlib.Path({str(source)!r}), {OBJECT!r})"
    disk = ("--size", str(kilobytes << 10), "--tmpfs", os.environ["XDG_CACHE_HOME"])
    command = ["bwrap", "--dev-bind", "/", "/", *disk, sys.executable, "-c", script]
    error = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert "MachineError: nvcc found the disk full" in error


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        f"#error {KILLED}",
        f'static_assert(false, "\\n{KILLED}\\n{FULL}\\n");',
        f'#include "{KILLED} {FULL}"',
    ],
    ids=["error", "static_assert", "include"],
)
def test_a_source_that_only_says_so(source, text):
    source.write_text(f"{text}\n")
    with pytest.raises(CompileError, match=KILLED):
        build(source, OBJECT)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (f"a.cu:3:1: {FULL}", "disk full"),
        ("ld: final link failed: Disk quota exceeded\ncollect2: error: ld returned 1", "disk full"),
        ("cc1plus: out of memory allocating 65536 bytes after a total of 9 bytes", "memory"),
        ("virtual memory exhausted: Cannot allocate memory", "memory"),
        ("collect2: fatal error: ld terminated with signal 9 [Killed]", "killed"),
        (f"a.cu(1): warning #177-D: unused\n  int x;\n\n{KILLED}", "killed"),
    ],
)
def test_the_cause_is_named(log, cause):
    with pytest.raises(MachineError, match=cause):
        raise_machine_trouble("nvcc", 1, log)


def test_any_tool_that_is_killed():
    assert run_tool("sh", "-c", "echo wrong; exit 1") == (1, "wrong\n")
    with pytest.raises(MachineError, match=f"sh was killed.*signal {signal.SIGKILL:d}"):
        run_tool("sh", "-c", "kill -KILL $$")
