"""A scheduler, two workers and the command, as separate processes on loopback."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.classroom.handins import FILE, KINDS, NAME, grades, lay_out, needs_sandbox

pytest.importorskip("distributed")
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture
def start(tmp_path):
    started = []

    def start_(module, *arguments):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT, **pipes))
        return started[-1]

    yield start_
    for process in started:
        process.kill()
        process.communicate()


@needs_sandbox
@pytest.mark.slow
def test_killing_a_worker_or_the_command_loses_nothing(tmp_path, start):
    kinds = ["wrong", "right", "wrong", "broken", "wrong", "wrong"]
    lay_out(tmp_path, {f"class/{n}/{FILE}": f"{KINDS[k]}// {n}\n" for n, k in enumerate(kinds)})
    card = tmp_path / "scheduler.json"
    start("distributed.cli.dask_scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", card)
    address = json.loads(wait_for(lambda: card.exists() and card.read_text()))["address"]
    options = ("--nthreads", 1, "--no-nanny", "--local-directory", tmp_path / "scratch")
    workers = [start("distributed.cli.dask_worker", address, *LOOPBACK, *options) for _ in "ab"]
    command = ("academy", "class", "grade", "class", NAME, "--out", "out", "--scheduler", address)

    def verdicts():
        return len(list(tmp_path.glob("out/.verdicts/*.json")))

    first = start(*command)
    wait_for(verdicts)
    first.kill()
    first.wait()
    kept = verdicts()

    second = start(*command)
    to_grade = int(re.match(r"\d+", second.stdout.readline())[0])
    assert 0 < to_grade == len(kinds) - kept
    busy = wait_for(lambda: verdicts() > kept and psutil.Process(workers[0].pid).children())
    workers[0].kill()
    output = second.communicate(timeout=300)[0]
    assert second.returncode == 0, output
    statuses = [row["status"] for row in grades(tmp_path / "out").values()]
    assert statuses == ["passed" if kind == "right" else "failed" for kind in kinds]
    assert not [job for job in busy if job.is_running() and job.status() != psutil.STATUS_ZOMBIE]
