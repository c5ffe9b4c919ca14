"""A reference that is computed in slices acquits right results, and no others."""

import numpy as np
import pytest

from academy.arrays import buffers
from academy.grading import slices
from academy.grading.compare import draw
from academy.problems import find_problem, problem_names

PROBLEMS = [
    problem
    for problem in map(find_problem, problem_names())
    if "independent_axes" in vars(type(problem))
]


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_one_wrong_element_is_seen_if_it_is_judged(problem, monkeypatch):
    monkeypatch.setattr(slices, "_SLICE_ELEMENTS", 1000)
    trial = draw(problem, max(problem.debug_cases, key=problem.traffic), 0)
    ((name, expected),) = trial.expected.items()
    arrays = {name: buffer.data for name, buffer in buffers(trial.arguments).items()}
    arrays[name] = expected.value.astype(arrays[name].dtype)

    def is_right(judged=None):
        return slices.Result(
            problem, trial.case, trial.arguments, arrays, judged
        ).is_right_in_slices()

    assert is_right()
    arrays[name].flat[-1] = np.nan
    assert not is_right()
    marks = np.zeros(arrays[name].shape, bool)
    marks.flat[0] = True
    assert is_right({name: marks})
    marks.flat[-1] = True
    assert not is_right({name: marks})
