"""Tensor and the core headers. The C++ side throws where an expectation fails."""

from pathlib import Path

import pytest

from academy.problems.values import poisoned
from tensorcraft_ops.native import Library
from tests.tensorcraft.support import each_type, for_each_type, named

pytestmark = pytest.mark.slow

SCRATCH = ["scratch_in_a_graph", "scratch_outlives_its_object"]
OTHERS = ["shapes_follow_pytorch", "moves_hand_over_the_memory", "construct", "copy_from_null"]
LIBRARY = Library(
    [str(Path(__file__).with_name("tensor_checks.hpp"))],
    for_each_type("values_survive_the_trip") | {n: n for n in [*SCRATCH, *OTHERS, "check_status"]},
)


def assert_allocates_and_frees(report, count):
    if report:
        assert report.calls["allocations"] == report.calls["frees"] == count


@each_type
def test_values_survive_copies_clones_and_fills(dtype):
    assert_allocates_and_frees(LIBRARY.call(named("values_survive_the_trip", dtype)), 2)


def test_shapes_follow_pytorch():
    assert_allocates_and_frees(LIBRARY.call("shapes_follow_pytorch"), 3)


def test_moves_hand_over_the_memory():
    assert_allocates_and_frees(LIBRARY.call("moves_hand_over_the_memory"), 2)


@pytest.mark.parametrize("function", SCRATCH)
def test_scratch_lasts_until_its_work_is_done(function):
    output = poisoned(5)
    LIBRARY.call(function, output)
    assert output.data.tolist() == [4] * 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("construct", 2**31, 2**31), "overflows size_t"),
        (("copy_from_null",), "host pointer is null"),
        (("check_status", 2), r"tensor_checks.hpp:\d+: .* failed with cudaErrorMemoryAllocation"),
    ],
)
def test_failures_throw(call, message):
    with pytest.raises(RuntimeError, match=message):
        LIBRARY.call(*call)


@pytest.mark.gpu
def test_the_card_is_usable_after_running_out_of_memory():
    with pytest.raises(RuntimeError, match="cudaErrorMemoryAllocation"):
        LIBRARY.call("construct", 2**20, 2**20)
    LIBRARY.call("values_survive_the_trip<float>")
