"""Judging a task graph. The DOT file is what CUDASTF wrote for the solution, on an H100."""

from pathlib import Path

import pytest

from academy.dependencies import read_tasks
from academy.errors import AcademyError
from academy.grading.runners.task_graph import flaws, needless_waits
from academy.problems import find_problem
from tests.solutions.grading import replaced

DOT = Path(__file__).with_name("stf_task_graph.dot").read_text()
PLAN = find_problem("stf-task-graph").tasks
END = "// Edge "


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_solutions_graph_is_right_and_waits_for_nothing_more(newline):
    tasks = read_tasks(DOT.replace("\n", newline))
    assert tasks[0].accesses == (("a", "read"), ("b", "read"), ("e", "write"))
    assert list(flaws(PLAN, tasks)) == list(needless_waits(PLAN, tasks)) == []


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({'"rectify': '"abs'}, "0 tasks named `rectify`"),
        ({'"rectify': '"product'}, "2 tasks named `product`"),
        ({"e(rw)": "e(write)"}, "`smooth` does not read what `energy` writes"),
        ({'"NODE_19" -> "NODE_21"': ""}, "`ratio` does not read what `rectify` writes"),
    ],
)
def test_a_wrong_graph_has_a_flaw(edits, words):
    assert words in next(flaws(PLAN, read_tasks(replaced(DOT, edits))))


def test_a_needless_wait_names_the_data_that_causes_it():
    edits = {r"product\na(read)": r"product\na(rw)", END: f'"NODE_6" -> "NODE_16"\n{END}'}
    first = next(needless_waits(PLAN, read_tasks(replaced(DOT, edits))))
    assert first.startswith("`product` waits for `energy`, and need not. Both use `a`")


def test_a_wait_by_way_of_another_task_is_still_a_wait():
    bridge = '"NODE_7" [label="mine"]\n"NODE_6" -> "NODE_7"\n"NODE_7" -> "NODE_16"\n'
    tasks = read_tasks(replaced(DOT, {END: bridge + END}))
    assert "A task between them" in next(needless_waits(PLAN, tasks))


def test_a_cycle_is_refused():
    with pytest.raises(AcademyError, match="cycle"):
        read_tasks(replaced(DOT, {END: f'"NODE_24" -> "NODE_6"\n{END}'}))
