"""The machine's trouble is `skipped` and forgotten. Host code's own excesses are named."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from academy.course import Workspace
from academy.grading import grade_exercise, grade_workspace
from tests.classroom.handins import FILE, NAME, answer, grades, lay_out
from tests.simulator.running import saved
from tests.solutions.grading import COURSE, explain

pytestmark = pytest.mark.slow

EXERCISE = COURSE.exercise(NAME)
#: The kill is the one that the system sends when memory runs out.
MOODY = answer(
    host="""const char* mood = getenv("MOOD");
  if (!strcmp(mood, "killed")) raise(SIGKILL);
  if (!strcmp(mood, "flood")) for (;;) printf("%d\\n", n);
  if (!strcmp(mood, "hog")) {
    for (char* volatile more; (more = (char*)malloc(1 << 12));) {
      for (volatile int i = 0; i < 1 << 12; ++i) more[i] = 1;
    }
  }"""
)


def test_a_killed_worker_is_skipped_not_recorded_and_tried_again(home, monkeypatch):
    workspace = Workspace()
    workspace.save(EXERCISE, MOODY.encode())
    monkeypatch.setenv("MOOD", "killed")
    [verdict] = grade_workspace(workspace, [EXERCISE], backend="sim")
    assert (verdict.status, "was killed" in verdict.trouble) == ("skipped", True), explain(verdict)
    assert workspace.progress.graded() == {}
    monkeypatch.setenv("MOOD", "calm")
    [verdict] = grade_workspace(workspace, [EXERCISE], backend="sim")
    assert verdict.status == "passed"


def test_in_a_class_it_gets_no_score_and_a_rerun_grades_it(cli, home):
    pytest.importorskip("distributed")
    busy = home / "busy"
    code = answer(host=f'if (access("{busy}", F_OK) == 0) raise(SIGKILL);')
    lay_out(home, {f"class/a/{FILE}": code, "busy": ""})

    def row():
        cli("class", "grade", "class", NAME, "--out", "out", "--backend", "sim", "--no-sandbox")
        return grades(home / "out")["a"]

    first = row()
    assert (first["status"], first["score"], "killed" in first["message"]) == ("skipped", "", True)
    busy.unlink()
    assert row()["score"] == "10"


@pytest.mark.full
@pytest.mark.parametrize(("mood", "word"), [("hog", "memory limit"), ("flood", "output limit")])
def test_a_hog_and_a_flood_are_no_hang(mood, word, monkeypatch):
    monkeypatch.setenv("MOOD", mood)
    message = grade_exercise(EXERCISE, saved(MOODY), backend="sim").check("correctness").message
    assert (word in message, "hung" in message) == (True, False), message


@pytest.mark.full
@pytest.mark.parametrize("name", [NAME, "thrust-algorithms", "cuda-graphs"])
def test_a_solution_passes_with_ten_spinning_processes_for_each_core(name, full_size):
    exercise = COURSE.exercise(name)
    assert grade_exercise(exercise, exercise.solution, backend="sim").status == "passed"
    with ExitStack() as stack:
        for _ in range(10 * len(os.sched_getaffinity(0))):
            spinner = subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"])
            stack.enter_context(spinner)
            stack.callback(spinner.kill)
        verdict = grade_exercise(exercise, exercise.solution, backend="sim")
    assert verdict.status == "passed", explain(verdict)
