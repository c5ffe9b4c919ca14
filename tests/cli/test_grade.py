import json

import pytest

from academy.backends import Probe
from academy.course import Workspace, load_course

COURSE = load_course()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["grade", "sgemm-tilde"], "Did you mean 'sgemm-tiled'"),
        (["grade", "01", "--file", "a.cu"], "name the one exercise"),
        (["grade", "grid-2d", "--file", "a.cu", "--solutions"], "not both"),
        (["grade", "grid-2d", "--file", "a.cu"], "Cannot read"),
        (["grade", "--backend", "gpu"], "No NVIDIA card"),
        (["bench", "01"], "No NVIDIA card"),
    ],
)
def test_what_cannot_be_done_exits_2_and_makes_nothing(cli, home, monkeypatch, arguments, words):
    monkeypatch.setattr("academy.backends.probe.probe_gpu", Probe)
    result = cli(*arguments)
    assert result.exit_code == 2
    assert words in result.stderr
    assert list(home.iterdir()) == []


@pytest.mark.slow
def test_a_learners_first_steps(cli, home):
    def grade():
        result = cli("grade", "--backend", "sim", "--json", "out.json")
        document = json.loads((home / "out.json").read_text())
        return result, [entry["status"] for entry in document["results"]]

    result, statuses = grade()
    assert (result.exit_code, statuses) == (0, ["passed"] + ["todo"] * (len(COURSE.exercises) - 1))
    assert "first_kernel.cu" in result.stdout

    exercise = COURSE.exercise("first-kernel")
    file = Workspace().file(exercise)
    file.write_text("oops\n")
    result, statuses = grade()
    assert (result.exit_code, statuses[1]) == (1, "failed")

    file.write_bytes(exercise.solution.read_bytes())
    result, statuses = grade()
    assert (result.exit_code, statuses[1]) == (0, "passed")
    assert "grid_2d.cu" in result.stdout


@pytest.mark.slow
def test_every_solution_passes_without_a_workspace(cli, home):
    result = cli("grade", "--solutions", "--backend", "sim", "--json", "out.json")
    results = json.loads((home / "out.json").read_text())["results"]
    gradable = [r for r, e in zip(results, COURSE.exercises, strict=True) if not e.needs]
    assert {r["status"] for r in gradable} == {"passed"}, result.stdout
    assert [(r["findings"], r["unchecked"]) for r in gradable] == [([], [])] * len(gradable)
    assert "failed" not in {r["status"] for r in results}, result.stdout
    assert not (home / "workspace").exists()


@pytest.mark.full
@pytest.mark.parametrize("module", [module.number for module in COURSE.modules])
def test_the_course_holds(cli, module):
    """CI has this from `make test-grader`."""
    result = cli("check-course", module, "--backend", "sim")
    assert result.exit_code == 0, result.stdout


@pytest.mark.gpu
def test_bench_writes_its_record(cli, home, monkeypatch):
    monkeypatch.setenv("ACADEMY_COMMIT", "abc123")
    result = cli("bench", "first-kernel", "gemm-wmma", "--json", "out.json")
    assert result.exit_code == 0, result.output
    document = json.loads((home / "out.json").read_text())
    assert (document["version"], document["commit"]) == (1, "abc123")
    headlines = [(r["exercise"], r["baseline"]) for r in document["results"] if r["headline"]]
    assert headlines == [("first-kernel", "device copy"), ("gemm-wmma", "cuBLAS")]
    assert all(r["ratio"] == r["baseline_seconds"] / r["seconds"] for r in document["results"])


@pytest.mark.gpu
def test_the_engine_is_timed_beside_pytorch(cli, home):
    pytest.importorskip("torch")
    result = cli("bench", "engine", "--json", "out.json")
    assert result.exit_code == 0, result.output
    rows = json.loads((home / "out.json").read_text())["results"]
    assert {row["tokens"] for row in rows} == {1, 32, 512}
    assert [row["baseline"] for row in rows if row["headline"]] == ["PyTorch with a CUDA graph"]
