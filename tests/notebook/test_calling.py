import re

import numpy as np
import pytest

from academy.errors import AcademyError
from academy.notebook.calling import Calling
from academy.problems import PROBLEMS, find_problem, problem_names
from academy.problems.base import KernelProblem, buffers

KERNEL_PROBLEMS = [problem for problem in PROBLEMS if isinstance(problem, KernelProblem)]


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.parametrize("problem", KERNEL_PROBLEMS, ids=lambda problem: problem.name)
def test_inputs_alone_give_back_the_graders_own_call(problem):
    calling, case = Calling(problem), problem.debug_cases[-2]
    arguments = problem.arguments(case, np.random.default_rng(1))
    arrays = buffers(arguments)
    inputs = tuple(buffer.data for buffer in arrays.values() if buffer.role == "in")
    _, inferred = calling.bind(inputs, case.scalars)
    assert inferred == case
    assert all(calling.shape(name, case) == b.data.shape for name, b in arrays.items())
    rebuilt = calling.in_order(arrays, case)
    assert list(rebuilt.items()) == list(arguments.items())
    assert list(map(type, rebuilt.values())) == list(map(type, arguments.values()))


def test_signatures_are_those_of_plain_python_functions():
    assert str(Calling(find_problem("sgemm")).signature) == "(a, b, c=None, *, alpha=1, beta=0)"
    scale_shift = Calling(find_problem("scale-shift"))
    assert str(scale_shift.signature) == "(in_, row_scale, col_shift, out=None)"


@pytest.mark.parametrize(
    ("args", "kwargs", "says"),
    [
        ((ones(2, 3), ones(4, 5)), {}, "`b` has shape (4, 5), but must have shape (k, n), and `a`"),
        ((ones(2, 3), ones(3, 5), ones(2, 4)), {}, "`c` has shape (2, 4)"),
        ((ones(3), ones(3, 5)), {}, "`a` has shape (3,), but must have shape (m, k)"),
        ((ones(0, 3), ones(3, 5)), {}, "`a` has shape (0, 3), but sizes go from 1"),
        ((ones(2, 3), ones(3, 5, dtype=float)), {}, "`b` holds float64, but must hold float32"),
        ((ones(2, 3, dtype=">f4"), ones(3, 5)), {}, "`a` holds >f4"),
        (([[1.0]], ones(1, 1)), {}, "`a` must be a NumPy or CuPy array, not list"),
        ((None, ones(1, 1)), {}, "`a` must be a NumPy or CuPy array"),
        ((ones(1, 1), ones(1, 1), np.broadcast_to(ones(1), (1, 1))), {}, "`c` is read-only"),
        ((ones(1, 1), ones(1, 1)), {"alpha": "2"}, "`alpha` must be a number"),
        ((ones(1, 1),), {}, "'b'"),
    ],
)
def test_a_wrong_argument_is_a_value_error_that_names_it(args, kwargs, says):
    with pytest.raises(ValueError, match=re.escape(says)):
        Calling(find_problem("sgemm")).bind(args, kwargs)


@pytest.mark.parametrize(
    "name", [n for n in problem_names() if isinstance(find_problem(n), KernelProblem)]
)
def test_a_problem_loads_with_its_true_shapes_or_says_why_not(name):
    problem = find_problem(name)
    try:
        calling = Calling(problem)
    except AcademyError as error:
        assert "%%cuda cell" in str(error)  # noqa: PT017
        assert name not in ("softmax", "gelu-backward", "flash-attention", "gemv")
        return
    arguments = problem.arguments(problem.budget_case, np.random.default_rng(0))
    for array in calling.arrays:
        assert calling.shape(array, problem.budget_case) == arguments[array].data.shape
    assert not [parameter for parameter in calling.signature.parameters if "offset" in parameter]
