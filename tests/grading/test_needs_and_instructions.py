from dataclasses import replace

import pytest

from academy.backends import Card
from academy.errors import AcademyError
from academy.grading.compiled import check_instructions
from academy.grading.needs import missing_needs
from tests.solutions.grading import COURSE

HOPPER_ONLY = replace(COURSE.exercises[1], needs=("sm_90",))
PTX = b"""\x7fELF\0
.version 9.0
.target sm_90a
.func (.param .b32 result) _Z6helperv();
.visible .entry _Z6directv() { @%p1 wgmma.mma_async.sync.aligned {%f1}; }
.visible .entry _Z8indirectv() { call.uni (r), _Z6helperv, (); }
.visible .entry _Z7commentv() { // wgmma.mma_async
  /* wgmma.mma_async */ ret; }
.func (.param .b32 result) _Z6helperv() {wgmma.mma_async.sync.aligned {%f1}; }
\0 wgmma.mma_async"""


@pytest.mark.parametrize(
    ("launched", "status"),
    [
        ({"direct"}, "passed"),
        ({"indirect"}, "passed"),
        ({"comment"}, "failed"),
        (set(), "failed"),
        (None, "skipped"),
    ],
)
def test_only_code_that_a_launched_kernel_reaches_counts(tmp_path, launched, status):
    (tmp_path / "build.so").write_bytes(PTX)
    check = check_instructions({"wgmma.mma_async": "Use it."}, tmp_path / "build.so", launched)
    assert check.status == status
    assert ("Use it." in check.message) == (status == "failed")


def test_only_an_sm_90_card_meets_that_need():
    assert missing_needs(HOPPER_ONLY, Card("H100", 90, (13, 0))) == []
    assert "the RTX is sm_120" in missing_needs(HOPPER_ONLY, Card("RTX", 120, (13, 0)))[0]
    assert "H100" in missing_needs(HOPPER_ONLY, None)[0]


def test_an_unknown_need_is_named():
    with pytest.raises(AcademyError, match="'a quantum computer'"):
        missing_needs(replace(HOPPER_ONLY, needs=("a quantum computer",)), None)
