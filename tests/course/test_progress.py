import random
import signal
import subprocess
import sys

import pytest

from academy.course import Progress
from academy.errors import AcademyError

PASSED = {"status": "passed", "checks": [{"message": "256×256"}]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "progress.json"


@pytest.fixture
def progress(path):
    progress = Progress(path)
    progress.record("one", key="k", digest="d", verdict=PASSED)
    return progress


def start_writer(path, code):
    prelude = (
        "import os, pathlib, sys, academy.course as c; p = c.Progress(pathlib.Path(sys.argv[1]))"
    )
    return subprocess.Popen([sys.executable, "-c", f"{prelude}\n{code}", path])


def test_a_verdict_comes_back_only_under_its_key(progress, path):
    assert Progress(path).verdict("one", "k") == PASSED
    assert progress.verdict("one", "other") is None
    assert progress.verdict("two", "k") is None


def test_hints_and_verdicts_do_not_disturb_each_other(progress):
    assert [progress.open_hint("one", 2) for _ in range(3)] == [1, 2, 2]
    assert progress.verdict("one", "k") == PASSED
    progress.record("one", key="k", digest="e", verdict=PASSED)
    assert progress.hints_open("one") == 2


def test_two_writers_lose_nothing(progress, path):
    code = "for _ in range(25): p.open_hint('one', 100)"
    writers = [start_writer(path, code) for _ in range(2)]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert progress.hints_open("one") == 50


def test_a_kill_in_mid_write_keeps_the_old_progress_and_frees_the_lock(progress, path):
    code = (
        "os.fsync = lambda f: (os.ftruncate(f, 9), os.kill(os.getpid(), 9)); p.open_hint('one', 3)"
    )
    assert start_writer(path, code).wait() == -signal.SIGKILL
    assert progress.verdict("one", "k") == PASSED
    assert progress.open_hint("one", 3) == 1


def test_damage_never_yields_a_different_verdict(progress, path):
    sound = path.read_bytes()
    rng = random.Random(3)
    damaged = [b"", b"null", b"[]", b"{}", b'{"version": "x"}', sound.replace(b"passed", b"failed")]
    for at in rng.sample(range(sound.index(b"checksum"), len(sound)), 60):
        damaged += [sound[:at], sound[:at] + rng.randbytes(1) + sound[at + 1 :]]
    for content in damaged:
        path.write_bytes(content)
        assert progress.verdict("one", "k") in (None, PASSED)
    path.write_bytes(sound[:40])
    progress.record("one", key="new", digest="d", verdict=PASSED)
    assert progress.verdict("one", "new") == PASSED


def test_a_newer_format_is_not_destroyed(progress, path):
    path.write_text('{"version": 2, "shape": "unknown"}')
    with pytest.raises(AcademyError, match="newer"):
        progress.record("one", key="k", digest="d", verdict=PASSED)
    assert path.read_text() == '{"version": 2, "shape": "unknown"}'
