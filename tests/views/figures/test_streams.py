from pathlib import Path
from xml.etree import ElementTree

import pytest

from academy.errors import AcademyError
from academy.profiling import Profile
from academy.simulator.records import Operation
from academy.views.figures import streams, task_graph
from tests.grading.test_tasks import DOT


def draw(*operations):
    return streams(Profile(Path("a.cu"), (), operations=operations))


def test_an_operation_stands_below_the_longest_chain_that_it_waits_for():
    picture = draw(
        Operation("copy", "", 7, (), bytes_to_device=4),
        Operation("kernel", "scale<float>", 7, (0,)),
        Operation("memset", "", 0, ()),
        Operation("copy", "", 0, (1, 2), bytes_to_host=4),
    )
    assert (picture.streams, picture.rows, picture.steps) == (2, (0, 1, 0, 2), 3)
    assert "On default: memset, download." in picture.alt
    ElementTree.fromstring(picture.svg)


@pytest.mark.parametrize("chained", [True, False])
def test_a_long_program_is_cut_short(chained):
    picture = draw(
        *(Operation("kernel", "k", 1, (i - 1,) * (chained and i > 0)) for i in range(500))
    )
    assert f"{476 if chained else 404} more follow" in picture.alt


def test_a_task_graph_knows_its_branches_and_keeps_names_as_text():
    picture = task_graph(DOT.replace("peak", "<b>&"))
    assert picture.independent("smooth", "product")
    assert not picture.independent("<b>&", "energy")
    assert "<b>&" in ElementTree.fromstring(picture.svg).itertext()


def test_nothing_to_draw_is_an_error():
    with pytest.raises(AcademyError, match="no work"):
        draw()
    with pytest.raises(AcademyError, match="no task"):
        task_graph("digraph {}")
