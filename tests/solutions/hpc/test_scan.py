"""The look-back scan. Most slips show only when tiles finish out of order, so they must."""

import pytest

from tests.solutions.grading import (
    answer_text,
    errors,
    explain,
    grade_text,
    replaced,
    solution_text,
)

pytestmark = pytest.mark.full

SLIPS = {
    "a total is posted as a prefix": {"board[tile], kTotal, total": "board[tile], kPrefix, total"},
    "no wait for an empty slot": {"kind_of(post) == kNothing": "false"},
    "tiles beyond the prefix count": {"prefixes == 0 || lane < __ffs(prefixes)": "true"},
    "only the last window counts": {"before += __shfl_sync": "before = __shfl_sync"},
    "the sign spills into the kind": {"| unsigned(sum)": "| sum"},
}


def grade(edits, folder):
    return grade_text("scan", replaced(solution_text("scan"), edits), folder)


def test_a_plain_answer_passes(tmp_path):
    verdict = grade_text("scan", answer_text("plain_scan"), tmp_path)
    assert verdict.status == "passed", explain(verdict)


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_fails(slip, tmp_path):
    verdict = grade(SLIPS[slip], tmp_path)
    assert verdict.check("build").status == "passed", explain(verdict)
    assert verdict.check("correctness").status == "failed", explain(verdict)


@pytest.mark.parametrize("post", ["kTotal, total", "kPrefix, before + total"])
def test_both_posts_are_needed(post, tmp_path):
    verdict = grade({f"if (lane == 0) publish(board[tile], {post});": ""}, tmp_path)
    assert verdict.check("correctness").status == "failed", explain(verdict)


def test_a_chain_is_named(tmp_path):
    total = "Word(board[tile]).store(1ull << 32 | unsigned(total), cuda::memory_order_relaxed);"
    verdict = grade_text("scan", replaced(answer_text("plain_scan"), {total: ""}), tmp_path)
    assert "posts only once" in verdict.check("correctness").message, explain(verdict)


def test_a_plain_store_to_the_board_is_a_race(tmp_path):
    atomic = "SharedPost(slot).store(make_post(kind, sum), cuda::memory_order_relaxed)"
    verdict = grade({atomic: "slot = make_post(kind, sum)"}, tmp_path)
    assert "race" in [finding.kind for finding in errors(verdict)], explain(verdict)


def test_three_launches_miss_the_budget(tmp_path):
    launch = (
        "scan_tiles<<<tiles, kThreads, 0, stream>>>(input, output, n, workspace, workspace + tiles)"
    )
    verdict = grade(
        {launch: "tensorcraft::kernels::exclusive_scan(input, output, n, stream)"}, tmp_path
    )
    assert verdict.check("correctness").status == "passed", explain(verdict)
    assert "Passes over the input" in verdict.check("efficiency").message
    assert verdict.check("efficiency").status == "failed"
