"""A worker watches any program, so these use the shell and Python in place of nvcc's builds."""

import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from academy.backends.worker import Listener, Worker
from academy.processes.watchdog import ProcessLimits, Watchdog

SHELL = Path("/bin/sh")


def run_script(script, listener=None, **limits):
    with Worker(ProcessLimits(**{"seconds": 60, **limits}), listener) as worker:
        return worker.run_program(SHELL, ["-c", script]), worker.take_output()


def test_status_and_both_outputs_come_back():
    ending, output = run_script("echo out; echo err >&2; exit 3")
    assert (str(ending), ending.breach) == ("exited with status 3", None)
    assert output == ("out\n", "err\n")


def test_a_crash_is_named():
    assert "segmentation fault" in str(run_script("kill -SEGV $$")[0])


@pytest.mark.parametrize(
    ("script", "limits", "words"),
    [
        ("sleep 60", {"seconds": 0.3}, "time limit of 0.3 s"),
        ("while :; do :; done", {"silence": 0.3}, "hung in host code"),
        ("sleep 60", {"silence": 0.1}, "hung in host code"),
        (
            f"exec '{sys.executable}' -c 'x = b\"x\" * 2**28; import time; time.sleep(60)'",
            {"memory_bytes": 2**27},
            "memory limit of 0.125 GiB",
        ),
    ],
)
def test_each_limit_ends_the_process_and_is_named(script, limits, words):
    assert words in str(run_script(script, **limits)[0])


def test_output_stops_exactly_at_its_limit():
    seen = bytearray()
    ending, _ = run_script("yes", Listener(stdout=seen.extend), output_bytes=2**20)
    assert "output limit of 1 MiB" in str(ending)
    assert seen == b"y\n" * 2**19


def test_an_interrupted_worker_is_no_verdict():
    with pytest.raises(KeyboardInterrupt):
        run_script("kill -INT $$")


def test_a_worker_dies_with_its_parent():
    parent = """
import os, pathlib
from academy.processes.watchdog import ProcessLimits, Watchdog
from academy.backends.worker import Listener, Worker
worker = Worker(ProcessLimits(60), Listener(stdout=lambda data: os.write(1, data)))
worker.run_program(pathlib.Path("/bin/sh"), ["-c", "echo $$; exec sleep 60"])
"""
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", parent], stdout=subprocess.PIPE, cwd=root) as run:
        worker = psutil.Process(int(run.stdout.readline()))
        run.send_signal(signal.SIGKILL)
    for _ in range(100):
        if not psutil.wait_procs([worker], timeout=0.1)[1] or worker.status() == "zombie":
            return
    pytest.fail("the worker outlived its parent")


def test_silence_is_no_hang_while_the_simulator_readies_code():
    limits = ProcessLimits(seconds=0.5, silence=0.01)
    with subprocess.Popen(["sleep", "60"]) as process:
        watchdog = Watchdog(process.pid, limits, {}, lambda: None)
        watchdog.start_clock()
        watchdog.heard(expect_silence=True)
        watchdog.join()
    assert watchdog.breach == "seconds"
