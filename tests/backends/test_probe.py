from pathlib import Path

import pytest

from academy.backends import Card, Probe, choose_backend
from academy.backends.probe import why_unusable
from academy.errors import AcademyError
from academy.toolchain import Compiler, find_compiler

T4 = Card("Tesla T4", 75, (13, 0))
T4_OLD_DRIVER = Card("Tesla T4", 75, (12, 4))


@pytest.fixture(autouse=True)
def cuda_12(monkeypatch):
    found = Compiler(Path("nvcc"), (12, 4, 131))
    monkeypatch.setattr("academy.backends.probe.find_compiler", lambda cuda_major: found)


@pytest.mark.parametrize(
    ("card", "cupy", "words"),
    [
        (Card("Tesla V100", 70, (13, 0)), ["cupy-cuda13x"], "too old"),
        (Card("Tesla T4", 75, (11, 8)), ["cupy-cuda11x"], "580 or newer"),
        (T4, [], "pip install 'cupy-cuda13x[ctk]'"),
        (T4_OLD_DRIVER, [], "pip install cupy-cuda12x"),
        (T4_OLD_DRIVER, ["cupy-cuda13x"], "pip uninstall cupy-cuda13x"),
    ],
)
def test_an_unusable_card_gets_one_line_with_the_fix(card, cupy, words):
    line = why_unusable(card, cupy)
    assert words in line
    assert "\n" not in line


def test_an_old_driver_needs_its_own_compiler(monkeypatch):
    assert why_unusable(T4_OLD_DRIVER, ["cupy-cuda12x"]) is None
    assert "nvcc 12.8" in why_unusable(Card("RTX 5090", 120, (12, 8)), ["cupy-cuda12x"])
    monkeypatch.setattr("academy.toolchain.compiler._candidates", tuple)
    monkeypatch.setattr("academy.backends.probe.find_compiler", find_compiler.__wrapped__)
    assert "CUDA 12's nvcc, 12.4 or newer" in why_unusable(T4_OLD_DRIVER, ["cupy-cuda12x"])
    assert why_unusable(T4, ["cupy-cuda13x"]) is None


def test_the_simulator_takes_over_unless_the_gpu_was_asked_for(monkeypatch):
    monkeypatch.setattr("academy.backends.probe.probe_gpu", lambda: Probe(problem="No CuPy."))
    chosen = choose_backend(None)
    assert (chosen.name, chosen.notice) == ("sim", "Using the simulator. No CuPy.")
    assert choose_backend("sim").notice is None
    with pytest.raises(AcademyError, match="No CuPy"):
        choose_backend("gpu")


def test_a_usable_card_is_the_default(monkeypatch):
    monkeypatch.setattr("academy.backends.probe.probe_gpu", lambda: Probe(T4))
    assert choose_backend(None).card == T4
    assert choose_backend("sim").card is None
    with pytest.raises(AcademyError, match="gpu or sim"):
        choose_backend("cpu")
