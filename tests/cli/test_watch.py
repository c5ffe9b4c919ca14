import shutil

import pytest

from academy.course import Workspace, load_course
from academy.course.saves import SaveWatcher
from academy.errors import AcademyError
from academy.grading import Check, Verdict


@pytest.fixture
def learner(monkeypatch):
    """A list of things to do, one each time that `watch` waits. After them comes Ctrl-C."""
    actions, wait = [], SaveWatcher.wait

    def act_then_wait(watcher):
        if not actions:
            raise KeyboardInterrupt
        actions.pop(0)()
        return wait(watcher)

    monkeypatch.setattr(SaveWatcher, "wait", act_then_wait)
    monkeypatch.setattr("academy.course.saves.POLL_SECONDS", 0)
    return actions


@pytest.fixture
def graded(monkeypatch):
    """Replaces the grader by one for which a file's text is its status. Lists what it read."""
    texts = []

    def grade(exercise, source, **options):
        texts.append(text := source.read_text())
        if text == "unreadable":
            raise AcademyError("Cannot read it.")
        if text == "saved again":
            source.write_text("passed")
        status = "passed" if text == "passed" else "failed"
        return Verdict(exercise.name, status, source, "sim", 1, (Check("build", status, text),))

    monkeypatch.setattr("academy.grading.many.grade_exercise", grade)
    return texts


def test_each_save_is_graded_and_a_pass_moves_on(
    cli, small_workspace, small_course, learner, graded
):
    answer = small_workspace.file(small_course.exercises[0])
    for text in ("wrong", "unreadable", "passed"):
        learner.append(lambda text=text: answer.write_text(text))
    result = cli("watch")
    assert result.exit_code == 0
    assert graded[1:] == ["wrong", "unreadable", "passed"]
    assert "Cannot read it." in result.stderr
    lines = result.stdout.splitlines()
    following = [line.split()[1] for line in lines if line.startswith("Next")]
    assert following == ["add-one.", "sum-rows."]
    assert [line.split()[-2:] for line in lines if "Stuck?" in line] == [["hint", "add-one"]]
    assert small_workspace.standings(small_course)[0].status == "passed"


def test_a_save_during_grading_is_not_missed(cli, small_workspace, small_course, learner, graded):
    small_workspace.file(small_course.exercise("sum-rows")).write_text("saved again")
    learner.append(lambda: None)
    cli("watch", "sum-rows")
    assert graded == ["saved again", "passed"]


@pytest.mark.slow
def test_a_real_stub_then_its_solution(cli, learner):
    exercise = load_course().exercise("first-kernel")
    learner.append(lambda: shutil.copy(exercise.solution, Workspace().file(exercise)))
    lines = cli("watch", "first-kernel", "--backend", "sim").stdout.splitlines()
    headings = [line.split()[0] for line in lines if line.split()[1:2] == ["first-kernel"]]
    assert headings == ["todo", "passed"]
