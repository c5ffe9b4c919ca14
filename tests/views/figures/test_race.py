import pytest

from academy.errors import AcademyError
from academy.simulator.records import Finding, Site
from academy.views.figures import race
from tests.profiling.samples import patterns


@pytest.mark.slow
def test_a_real_race_shows_both_lines_and_both_threads():
    picture = race(patterns())
    (reader, _, _), (writer, _, _) = picture.threads
    assert (picture.array, picture.index, reader) == ("row", (writer,), 63 - writer)
    assert picture.alt.index("row[threadIdx.x] =") < picture.alt.index("= row[63 - threadIdx.x]")


def finding(*labels, kind="race"):
    sites = tuple(Site("gone.cu", 3, label) for label in labels)
    return Finding(kind, "error", "gone.cu", 3, (), "Message.", "Advice.", sites)


def test_two_writes_are_told_from_a_read_and_a_write():
    picture = race(finding("thread 1 writes `x[0]`", "thread 2 atomically writes `x[0]`"))
    assert picture.title == "Nothing orders these two writes to x[0]"
    assert "thread 2 atomically writes it" in picture.alt


@pytest.mark.parametrize("other", [finding(kind="timeout"), finding("thread 1 reads `x`")])
def test_what_is_not_two_accesses_is_refused(other):
    with pytest.raises(AcademyError):
        race(other)
