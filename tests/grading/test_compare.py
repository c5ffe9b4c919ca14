import numpy as np
import pytest

from academy.grading.compare import compare, draw
from academy.problems import find_problem
from academy.problems.base import Case

CASE = Case({"m": 6, "n": 9, "k": 21}, {"alpha": 1.5, "beta": -0.75})
TRIAL = draw(find_problem("sgemm"), CASE, 5)
A, B, C = (TRIAL.arguments[name].data for name in "abc")
RIGHT = TRIAL.expected["c"].value.astype(np.float32)


def changed(index, value):
    result = RIGHT.copy()
    result[index] = value
    return result


@pytest.mark.parametrize(
    ("got", "phrases"),
    [
        (changed((2, 3), np.nan), ["c[2][3] is nan", "1 of 54", "row 2 and column 3", "NaN"]),
        (changed(-1, C[-1]), ["c[5][0]", "the last row", "never written"]),
        (changed(np.s_[:, 7:], 0), ["columns 7 to 8 (the last 2)", "all zero"]),
        (RIGHT.T.reshape(6, 9), ["transposed"]),
        (A @ B - 0.75 * C, ["alpha is ignored"]),
        (1.5 * A @ B, ["beta is ignored"]),
        (1.5 * A[:, :16] @ B[:16] - 0.75 * C, ["stops after 16 of its 21"]),
        (1.5 * A @ B.reshape(9, 21).T - 0.75 * C, ["`b` is read column-major"]),
    ],
)
def test_the_first_wrong_element_and_the_pattern_are_named(got, phrases):
    reason, mismatch = compare(TRIAL, {"c": got.astype(np.float32)})
    for phrase in phrases:
        assert phrase in reason
    assert mismatch.wrong.any()
    assert np.array_equal(mismatch.expected, TRIAL.expected["c"].value)


def test_no_story_is_told_where_none_fits():
    reason, _ = compare(TRIAL, {"c": RIGHT + np.float32(100)})
    assert "\n" not in reason


def test_an_input_must_come_back_bit_for_bit():
    assert compare(TRIAL, {"a": A, "b": B, "c": RIGHT}) is None
    b = B.copy()
    b[4, 1] = np.nextafter(b[4, 1], np.float32(9))
    assert "the input `b` was changed: b[4][1]" in compare(TRIAL, {"a": A, "b": b, "c": RIGHT})[0]
