import pytest

import academy
from academy.errors import AcademyError


@pytest.mark.slow
def test_a_profile_shows_the_costly_line_and_draws_it():
    naive = academy.profile("sgemm-naive", solution=True, sizes={"m": 32, "n": 32, "k": 16})
    assert "^ loads touch" in naive._repr_html_()
    assert "^ loads touch" in repr(naive)
    assert naive.sectors("a").sectors == 32
    assert naive.footprint().read["a"] == 32 * 16
    with pytest.raises(AcademyError, match="no shared memory"):
        naive.banks()


@pytest.mark.parametrize("options", [{"sizes": {"m": 1.5}}, {"block": 3}, {"block": (1, 2)}])
def test_bad_options_are_refused(options):
    with pytest.raises(AcademyError, match=next(iter(options))):
        academy.profile("sgemm-tiled", solution=True, **options)
