"""stf-task-graph with the real CUDASTF: compiled anywhere, and run where there is a card."""

import json
import os
import re
import subprocess

import pytest

from academy.backends import probe_gpu
from academy.dependencies import read_tasks
from academy.grading import grade_exercise
from academy.toolchain import build, find_compiler
from academy.toolchain.cccl import cudastf_includes, cudastf_target
from tests.solutions.grading import COURSE, explain, grade_file, grade_text, replaced, solution_text

pytestmark = pytest.mark.skipif(not cudastf_includes(), reason="needs `academy get-cudastf`")

NAME = "stf-task-graph"
EXERCISE = COURSE.exercise(NAME)
ON_THE_HOST = """ctx.host_launch(product.rw()).set_symbol("rectify")->*[](Out p) {
    for (size_t i = 0; i < p.size(); ++i) p(i) = fabs(p(i));
  };"""
RECTIFY = re.search(r"ctx\.launch\(.*?\n  };", solution_text(NAME), re.DOTALL)[0]


@pytest.mark.slow
def test_without_a_card_the_solution_is_compiled_and_skipped():
    verdict = grade_file(NAME, EXERCISE.solution)
    assert verdict.check("build").message == "Compiles.", explain(verdict)
    assert verdict.status == "skipped"
    assert "Needs a GPU" in verdict.check("correctness").message


@pytest.mark.full
@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"ratio, double* peak": "ratio, double* peak, int"}, "exactly this namespace"),
        ({"energy.rw(), scratch": "energy.read(), scratch"}, "Start at line 6"),
    ],
)
def test_without_a_card_there_are_still_compiler_errors(edits, words, tmp_path):
    verdict = grade_text(NAME, replaced(solution_text(NAME), edits), tmp_path)
    assert verdict.check("build").status == "failed"
    assert words in verdict.check("build").message


@pytest.mark.full
@pytest.mark.gpu
@pytest.mark.parametrize(
    ("edits", "check", "words"),
    [
        pytest.param(
            {"other_card, a.read()": "other_card, a.rw()"},
            "efficiency",
            "`product` waits for `energy`, and need not. Both use `a`",
            id="needless-rw",
        ),
        pytest.param(
            {"energy.rw(), scratch": "energy.write(), scratch"},
            "correctness",
            "`smooth` does not read what `energy` writes",
            id="write-for-rw",
        ),
        pytest.param(
            {RECTIFY: ON_THE_HOST},
            "correctness",
            "2 tasks run on the host",
            id="on-the-host",
        ),
        pytest.param(
            {"kThreads, 0, stream>>>": "kThreads>>>"}, "correctness", "At n=", id="default-stream"
        ),
    ],
)
def test_a_mistake_fails_on_a_card(edits, check, words, tmp_path):
    (tmp_path / "answer.cu").write_text(replaced(solution_text(NAME), edits))
    verdict = grade_exercise(EXERCISE, tmp_path / "answer.cu", backend="gpu", seed=1)
    assert verdict.check(check).status == "failed", explain(verdict)
    assert words in verdict.check(check).message, explain(verdict)


@pytest.mark.full
@pytest.mark.gpu
def test_the_lessons_example_does_what_the_lesson_recorded(tmp_path):
    cells = json.loads(EXERCISE.notebook.read_text(encoding="utf-8"))["cells"]
    text = "\n".join("".join(cell["source"]) for cell in cells)
    source, dot = tmp_path / "example.cu", tmp_path / "example.dot"
    source.write_text(re.search(r"```cpp\n(#include.*?)```", text, re.DOTALL)[1])
    recorded = read_tasks(re.search(r"digraph \{.*?\n\}", text, re.DOTALL)[0])
    program = build(source, cudastf_target(probe_gpu().card.arch, find_compiler())).path
    for arguments in ([], ["graph"]):
        environment = os.environ | {"CUDASTF_DOT_FILE": str(dot)}
        printed = subprocess.check_output([program, *arguments], env=environment, text=True)
        assert printed == "y(0) = 13\n"
        assert read_tasks(dot.read_text()) == recorded
