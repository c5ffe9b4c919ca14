import pytest

from academy.grading.on_gpu import fit
from academy.grading.speed import Timings, check_speed
from academy.problems import find_problem

SGEMM = find_problem("sgemm")
CASE = SGEMM.full_cases[0]


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ([1.30, 1.31, 1.32, 1.31, 9.0], "passed"),
        ([1.34, 1.33, 1.35, 1.34, 0.1], "failed"),
        ([1.0, 1.1, 1.3, 1.6, 1.9], "skipped"),
        ([2.0, 3.0, 4.0, 5.0, 6.0], "failed"),
        ([0.2, 0.4, 0.6, 0.9, 1.2], "passed"),
    ],
)
def test_noise_skips_only_a_close_call(answer, status):
    assert check_speed(SGEMM, CASE, Timings(answer, [1.0] * 5), 0.75).status == status


def test_the_baseline_is_shown_and_decides_nothing():
    check = check_speed(SGEMM, CASE, Timings([0.01] * 5, baseline=[0.0025] * 5), None)
    assert check.status == "passed"
    assert check.message.startswith("13.7 TFLOP/s, 25.0% of cuBLAS")


def test_full_size_shrinks_to_the_free_memory():
    assert fit(SGEMM, CASE, 4 << 30) == CASE
    assert fit(SGEMM, CASE, 1 << 30).sizes == {"m": 2048, "n": 2048, "k": 2048}
