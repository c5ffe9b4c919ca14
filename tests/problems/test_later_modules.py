"""What every problem after module 01's must refuse. These need no compiler."""

import numpy as np
import pytest

from academy.grading.compare import compare, draw
from academy.grading.on_gpu import fit
from academy.problems import PROBLEMS, find_problem, problem_names
from academy.problems.base import KernelProblem, buffers

LATER = [find_problem(name) for name in problem_names()[len(PROBLEMS) :]]
each_problem = pytest.mark.parametrize(
    "problem", [p for p in LATER if isinstance(p, KernelProblem)], ids=lambda p: p.name
)


def is_refused(problem, fill):
    """Whether the smaller cases notice outputs that `fill(output, first input)` makes."""
    for case in sorted(problem.cases, key=problem.traffic)[:12]:
        trial = draw(problem, case, 3)
        given = buffers(trial.arguments)
        first = next(iter(given.values())).data
        arrays = {n: b.data if b.role == "in" else fill(b.data, first) for n, b in given.items()}
        if compare(trial, arrays):
            return True
    return False


@each_problem
def test_doing_nothing_zeros_and_a_copy_of_the_input_are_refused(problem):
    assert is_refused(problem, lambda output, _: output)
    assert is_refused(problem, lambda output, _: np.zeros_like(output))
    with np.errstate(invalid="ignore", over="ignore"):
        assert is_refused(problem, lambda out, first: np.resize(first, out.shape).astype(out.dtype))


@each_problem
def test_inputs_follow_the_seed(problem):
    def inputs(seed):
        drawn = problem.arguments(problem.budget_case, np.random.default_rng(seed))
        return [buffer.data.tobytes() for buffer in buffers(drawn).values()]

    assert inputs(1) == inputs(1) != inputs(2)


@each_problem
def test_full_size_cases_can_shrink_to_a_small_card(problem):
    for case in problem.full_cases:
        small = fit(problem, case, free_bytes=0)
        assert 3 * problem.traffic(small) <= 16 << 20
        assert buffers(problem.arguments(small, np.random.default_rng(0)))
