"""Ordinary programs print on the simulator what they printed on an H100."""

import pytest

from tests.simulator.running import HERE, run

PROGRAMS = sorted((HERE / "programs").glob("*.cu"))
#: The kinds of finding in the programs whose calls fail on purpose.
ON_PURPOSE = {
    "error_codes": {"api-misuse", "invalid-launch"},
    "runtime_arguments": {"api-misuse"},
    "capture_calls": {"api-misuse"},
    "capture_sequences": {"api-misuse"},
}
each_program = pytest.mark.parametrize("source", PROGRAMS, ids=lambda path: path.stem)


def check(source, ran):
    assert ran.stdout == source.with_suffix(".out").read_text(), ran.summary
    assert ran.failure is None
    assert {finding.kind for finding in ran.findings} == ON_PURPOSE.get(source.stem, set())


@pytest.mark.slow
@each_program
def test_prints_what_the_card_printed(source):
    check(source, run(source))


@pytest.mark.full
@each_program
def test_the_debug_build_raises_no_false_alarm(source):
    check(source, run(source, debug=True))
