from xml.etree import ElementTree

import matplotlib
import pytest

from academy.errors import AcademyError
from academy.views.figures import sectors
from academy.views.figures.figure import INK
from tests.profiling.samples import array, launch, request


def draw(name="a", **where):
    return sectors(launch([request(range(0, 128, 4), **where)], [array(name)]))


def test_users_text_stays_text(tmp_path):
    code = f"x<b>[/b] $\\frac$ & \"{INK}\" 'DejaVu Sans' 矩阵"
    source = tmp_path / "my café.cu"
    source.write_bytes(f"\ufeff{code}\x1b\r\n".encode())
    picture = draw('"><script>', file=source, line=1)
    for document in (picture.svg, picture.html):
        root = ElementTree.fromstring(document)
        assert code in "".join(root.itertext())
        assert root.get("aria-label") == picture.alt
        assert "<script>" not in document


def test_in_a_page_it_takes_the_pages_colour_and_leaves_the_page_alone():
    html = draw()._repr_html_()
    assert "currentColor" in html
    assert not any(text in html for text in (INK, "<style", " id=", "prefers-color-scheme"))


def test_output_is_the_same_whatever_the_users_matplotlib_style():
    first = draw().svg
    with matplotlib.rc_context({"font.style": "italic", "savefig.bbox": "tight"}):
        assert draw().svg == first
        assert matplotlib.rcParams["font.style"] == "italic"


def test_a_saved_file_brings_its_own_background(tmp_path):
    draw().save(tmp_path / "a.svg")
    assert ElementTree.parse(tmp_path / "a.svg").find("{*}rect").get("class") == "paper"
    for bad in (tmp_path / "a.png", tmp_path / "absent" / "a.svg"):
        with pytest.raises(AcademyError):
            draw().save(bad)
