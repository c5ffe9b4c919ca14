"""One answer of each kind that is right at small sizes and in rising order, and wrong on a GPU.

They share a file, which reads from the environment which of them to be. `make test-grader` runs
these, and so does CI.
"""

import pytest

from academy.grading import grade_exercise
from tests.simulator.running import HERE, marked_lines
from tests.solutions.grading import COURSE, SEED, explain, grade_text, replaced, solution_text
from tests.solutions.mutation.mutants import original
from tests.solutions.mutation.operators import block_0_clears

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("full_size")]

SOURCE = HERE.parent / "grading" / "wrong_answers.cu"


@pytest.fixture
def grade(monkeypatch):
    def grade(slip):
        monkeypatch.setenv("SLIP", slip)
        return grade_exercise(COURSE.exercise("first-kernel"), SOURCE, backend="sim", seed=SEED)

    return grade


@pytest.mark.parametrize(
    ("slip", "words", "kind"),
    [
        ("capped grid", ("At n=20000003", "never written", "<<<65535, 256>>>"), None),
        ("blocks along y", ("At n=20000003", "(1, 78126, 1)"), "invalid-launch"),
        ("int offset", ("overflow", "an `int`"), "out-of-bounds"),
        ("large path", ("At n=20000003", "the last 3"), None),
        ("large race", ("nothing to order the two",), "race"),
        ("block 0 clears", ("last first", "depends on their order"), None),
        ("highest is last", ("depends on their order",), None),
        ("waits for earlier", ("waits for another that has not started",), "timeout"),
        ("waits for later", ("one block resident", "has not started"), "timeout"),
        ("waits in a capture", ("cudaErrorStreamCaptureUnsupported",), "api-misuse"),
    ],
)
def test_it_fails_and_says_why(grade, slip, words, kind):
    verdict = grade(slip)
    assert verdict.status == "failed", explain(verdict)
    assert all(each in explain(verdict) for each in words), explain(verdict)
    found = [(finding.kind, finding.line) for finding in verdict.findings]
    assert found == [(kind, line) for line in marked_lines(SOURCE, slip)], explain(verdict)


def test_without_a_slip_it_passes_and_shows_its_steps(cli, monkeypatch):
    monkeypatch.setenv("SLIP", "none")
    result = cli("grade", "first-kernel", "--file", SOURCE, "--backend", "sim")
    assert result.exit_code == 0, result.output
    assert "full-size case 2 of 2" in result.stderr
    assert "in shuffled order" in result.stdout
    assert "2 at full size, run whole" in result.stdout


def test_heavy_work_passes_as_a_sample_and_says_so():
    exercise = COURSE.exercise("sgemm-tiled")
    verdict = grade_exercise(exercise, exercise.solution, backend="sim", seed=SEED)
    assert verdict.status == "passed", explain(verdict)
    assert "each as a sample" in verdict.check("correctness").message


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"k_start < k;": "k_start < min(k, m > 2000 ? 256 : k);"}, "judged are wrong"),
        ({"<<<blocks,": "<<<min(blocks, 4096),"}, "Is the grid capped"),
    ],
    ids=["values", "coverage"],
)
def test_a_sample_is_judged(edits, words, tmp_path):
    verdict = grade_text("sgemm-tiled", replaced(solution_text("sgemm-tiled"), edits), tmp_path)
    message = verdict.check("correctness").message
    assert words in message, explain(verdict)
    assert "Only a sample ran" in message


def test_order_matters_where_a_fixed_grid_has_idle_blocks_in_small_cases(tmp_path):
    ((_, text),) = block_0_clears(original(COURSE.exercise("histogram")).text)
    verdict = grade_text("histogram", text, tmp_path)
    assert "depends on their order" in verdict.check("correctness").message, explain(verdict)


def test_a_cap_that_only_the_largest_case_meets_is_found_behind_a_sample(tmp_path):
    plain = original(COURSE.exercise("block-scan")).text
    capped = replaced(plain, {"scan_tiles<<<tiles,": "scan_tiles<<<tiles < 65535 ? tiles : 65535,"})
    verdict = grade_text("block-scan", capped, tmp_path)
    assert "At n=67108864" in verdict.check("correctness").message, explain(verdict)
