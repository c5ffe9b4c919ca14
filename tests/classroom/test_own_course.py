"""An instructor's own exercises, the student edition and the Gradescope autograder."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from academy.course import load_course
from tests.classroom.handins import FILE, KINDS, NAME, grades, lay_out, needs_sandbox
from tests.solutions.grading import COURSE

HOMEWORK = f"""[[exercises]]
name = "saxpy"
points = 6
[[exercises]]
name = "{NAME}"
hidden_cases = [{{ n = 777 }}]
"""


@pytest.fixture
def own(cli, home):
    assert cli("new-exercise", "saxpy", "--course", "my course").exit_code == 0
    (home / "hw.toml").write_text(HOMEWORK)
    return load_course(home / "my course").exercise("saxpy")


def academy_in(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [sys.executable, "-m", "academy", *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False
    )


def test_own_exercises_follow_the_shipped_ones_only_when_asked_for(cli, own):
    assert cli("new-exercise", "row-sums", "--course", "my course").exit_code == 0
    listed = cli("list", "--course", "my course").output
    assert listed.index("first-kernel") < listed.index("saxpy") < listed.index("row-sums")
    assert "saxpy" not in cli("list").output


@pytest.mark.parametrize("name", ["saxpy", "softmax", "sgemm", "Row Sums", "../x", "2d"])
def test_a_taken_or_bad_name_changes_nothing(cli, home, own, name):
    before = sorted(home.rglob("*"))
    assert cli("new-exercise", name, "--course", "my course").exit_code == 2
    assert sorted(home.rglob("*")) == before


def test_a_problem_that_does_not_load_is_named(cli, home, own):
    (home / "my course/problems/saxpy.py").write_text("import nothing_of_the_kind\n")
    result = cli("check-course", "saxpy", "--course", "my course")
    assert (result.exit_code, "saxpy.py does not load" in result.output) == (1, True)


@needs_sandbox
@pytest.mark.slow
def test_a_new_exercise_holds_and_grades_a_class(cli, home, own):
    pytest.importorskip("distributed")
    result = cli("check-course", "saxpy", "--course", "my course", "--backend", "sim")
    assert result.exit_code == 0, result.output
    lay_out(home, {"class/a/saxpy.cu": own.solution.read_text()})
    result = cli("class", "grade", "class", "saxpy", "--out", "out", "--course", "my course")
    assert grades(home / "out")["a"]["status"] == "passed", result.output


def test_the_whole_edition_holds_only_the_solutions_that_it_names(cli, home):
    output = cli("class", "export", "edition").output
    shipped = {file.read_bytes() for file in (home / "edition").rglob("*") if file.is_file()}
    kept = [e for e in COURSE.exercises if e.solution.read_bytes() in shipped and not e.solved]
    assert all(exercise.name in output for exercise in kept)
    assert {exercise.solution.suffix for exercise in kept} <= {".hpp"}
    assert len(kept) <= 5
    notebooks = "".join(file.read_text() for file in (home / "edition/lessons").rglob("*.ipynb"))
    assert "academy.grade(" in notebooks
    assert "solution=True" not in notebooks
    assert cli("class", "export", "edition").exit_code == 2


@pytest.mark.slow
def test_an_assignments_edition_grades_without_solutions(cli, home, own):
    options = ("--assignment", "hw.toml", "--course", "my course")
    assert cli("class", "export", "edition", *options).exit_code == 0
    edition = home / "edition"
    assert "777" not in (edition / "assignment.toml").read_text()
    assert [path.name for path in (edition / "solutions").iterdir()] == ["include"]
    assert "no solution" in academy_in(edition, "solution", "saxpy").stderr
    lay_out(edition, {"workspace/10-our-exercises/01-saxpy/saxpy.cu": own.solution.read_text()})
    graded = academy_in(edition, "grade", "--assignment", "assignment.toml")
    assert "6 of 16 points" in graded.stdout, graded.stdout + graded.stderr


@pytest.mark.slow
def test_the_autograder_runs_as_gradescope_runs_it(cli, home, own):
    assert cli("class", "gradescope", "hw.toml", "--course", "my course").exit_code == 0
    root = home / "autograder"
    with zipfile.ZipFile(home / "autograder.zip") as archive:
        archive.extractall(root / "source")
        assert archive.getinfo("run_autograder").external_attr >> 16 & 0o111
    subprocess.run(["bash", "-n", root / "source/setup.sh"], check=True)
    (root / "venv").symlink_to(sys.prefix)
    answers = {"submission/hw/saxpy.cu": own.solution.read_text()}
    lay_out(root, answers | {f"submission/{FILE}": KINDS["wrong"]})
    subprocess.run(["bash", root / "source/run_autograder"], cwd=root, check=True)
    results = json.loads((root / "results/results.json").read_text())
    tests = [(test["score"], test["max_score"], test["status"]) for test in results["tests"]]
    assert (results["score"], tests) == (6, [(6, 6, "passed"), (0, 10, "failed")])
    assert "expected" in results["tests"][1]["output"]
