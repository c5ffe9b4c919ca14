"""The record of the mutation sweep is of today's mutants, and no wrong one has survived."""

import pytest

from academy.backends import choose_backend
from tests.solutions.mutation.mutants import EXERCISES, all_mutants, mutants_of, original
from tests.solutions.mutation.operators import MAY_HANG, OPERATORS
from tests.solutions.mutation.sweep import RECORD, fingerprint, on_gpu, on_simulator, read

RECORDED, MUTANTS = read(RECORD), all_mutants()


def test_every_exercise_has_mutants_and_the_record_is_of_these():
    assert all(map(mutants_of, EXERCISES))
    assert fingerprint(MUTANTS) == RECORDED["mutants"], "Run the sweep again: see sweep.py."


def test_each_survivor_has_a_reason_and_is_right_on_a_gpu():
    for name, survivor in RECORDED["survivors"].items():
        assert survivor["why"], name
        assert survivor["on_gpu"] == (None if name.endswith(MAY_HANG) else "right"), name


@pytest.mark.full
@pytest.mark.parametrize("operator", [name for kind in OPERATORS.values() for name in kind])
def test_a_mutant_that_was_killed_still_is(operator, tmp_path, full_size):
    alive = {*RECORDED["survivors"], *RECORDED["dropped"]}
    mutant = next((m for m in MUTANTS if m.operator == operator and m.name not in alive), None)
    if mutant is None:
        pytest.skip("every mutant of this operator is right at the sizes that are graded")
    outcome, verdict = on_simulator(mutant, tmp_path)
    assert outcome == "killed", verdict


@pytest.mark.gpu
def test_a_gpu_tells_a_wrong_mutant_from_its_original(tmp_path):
    card = choose_backend("gpu").card
    mutant = next(m for m in MUTANTS if m.name == "reduce.drop-memset")
    assert on_gpu(original(mutant.exercise), card, tmp_path) == "right"
    assert "expected" in on_gpu(mutant, card, tmp_path)
