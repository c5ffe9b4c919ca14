import json
from dataclasses import asdict
from pathlib import Path

import pytest

from academy.course import load_course
from academy.errors import AcademyError
from academy.grading.bench import Result
from academy.profiling import Profile
from academy.results import Recording, load_results
from academy.views.figures import ladder, roofline
from academy.views.figures.canvas import LEFT, SMALL, Canvas, text_width
from tests.profiling.samples import launch


def timed(exercise, rate, baseline_rate, *, case="big", baseline="cuBLAS"):
    """10^12 FLOPs and bytes, so that rates are in TFLOP/s and TB/s alike."""
    ratio, headline, amount = rate / baseline_rate, case == "big", 10**12
    return Result(
        exercise, case, 1 / rate, baseline, 1 / baseline_rate, ratio, headline, amount, amount
    )


MADE_UP = Recording(
    "Test Card",
    (
        timed("first-kernel", 1, 2, baseline="device copy"),
        timed("sgemm-naive", 1, 40),
        timed("sgemm-tiled", 10, 40),
        timed("sgemm-tiled", 5, 50, case="small"),
        timed("fix-the-race", 8, 40),
        timed("gemm-wmma", 200, 800),
    ),
)


def profile(file, exercise=None):
    return Profile(file, (launch([], flops=100, global_load_bytes_4=50),), exercise=exercise)


def test_the_ladder_has_one_problems_rungs_and_names_the_card():
    picture = ladder(results=MADE_UP)
    assert picture.rates == {"sgemm-naive": 1, "sgemm-tiled": 10, "cuBLAS fp32": 40}
    assert picture.title == "sgemm-tiled reaches 25% of cuBLAS fp32"
    assert "recorded on the Test Card" in picture.alt
    assert ladder("first-kernel", results=MADE_UP).rates["device copy"] == 2000


def test_a_long_name_in_bold_starts_on_the_page(monkeypatch):
    name, ends = "sgemm-double-buffer", {}
    monkeypatch.setattr(Canvas, "text", lambda _, x, y, text, *a, **k: ends.update({text: x}))
    ladder(name, results=Recording("Test Card", (timed(name, 30, 40),)))
    assert ends[name] - text_width(name, SMALL, bold=True) == pytest.approx(LEFT)


@pytest.mark.parametrize("highlight", ["sgemm-naive", "sgemm-tiled"])
def test_the_baselines_bar_does_not_depend_on_the_chosen_rung(highlight):
    recording = Recording("Test Card", (timed("sgemm-naive", 1, 32), timed("sgemm-tiled", 10, 40)))
    assert ladder(highlight, results=recording).rates["cuBLAS fp32"] == 40


def test_each_precision_has_its_own_baseline():
    picture = ladder(exercises=["sgemm-tiled", "gemm-wmma"], results=MADE_UP)
    assert (picture.rates["cuBLAS fp32"], picture.rates["cuBLAS fp16"]) == (40, 800)


@pytest.mark.parametrize(
    "choice",
    [{"highlight": "grid-2d"}, {"case": "tiny"}, {"exercises": ["first-kernel", "sgemm-tiled"]}],
)
def test_a_ladder_of_what_was_not_timed_alike_is_refused(choice):
    with pytest.raises(AcademyError):
        ladder(**choice, results=MADE_UP)


def test_the_ceilings_are_the_best_fp32_rate_and_the_copy():
    picture = roofline(results=MADE_UP)
    assert (picture.peak_tflops, picture.bandwidth_gbs, picture.ridge) == (50, 2000, 25)
    with pytest.raises(AcademyError, match="device copy"):
        roofline(results=Recording("Test Card", MADE_UP.results[1:]))


def test_a_learners_file_is_not_given_the_solutions_speed():
    exercise = load_course().exercise("sgemm-tiled")
    both = profile(exercise.solution, exercise), profile(Path("mine.cu"), exercise)
    picture = roofline(*both, results=MADE_UP)
    assert picture.intensities == {"sgemm-tiled": 2, "mine.cu": 2}
    assert picture.tflops == {"sgemm-tiled": 10}
    assert "above the slope" in picture.alt


def test_a_recording_is_read_back_and_may_gain_fields(tmp_path):
    rows = [asdict(result) | {"later": 1} for result in MADE_UP.results]
    text = json.dumps({"version": 1, "device": "Test Card", "results": rows})
    (tmp_path / "r.json").write_text(text, encoding="utf-8-sig")
    assert load_results(tmp_path / "r.json") == MADE_UP


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "results": [{}]}'])
def test_another_file_is_refused(text, tmp_path):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(AcademyError, match=r"r\.json"):
        load_results(tmp_path / "r.json")
