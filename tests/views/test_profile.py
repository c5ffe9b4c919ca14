import io
from dataclasses import replace

import pytest
from rich.console import Console

from academy.course import Budget
from academy.profiling import Profile
from academy.simulator.records import LineCounters
from academy.toolchain import Resources
from academy.views.profile import show_profile
from academy.views.profile_page import render_page
from tests.profiling.samples import launch, request

CODE = "x = tile[/b] < 3; // <script>"


def loads(sectors, width=4):
    counters = {"global_load_requests": 2, "global_load_sectors": 2 * sectors}
    return counters | {f"global_load_bytes_{width}": 2 * 32 * width}


@pytest.fixture
def profile(home):
    file = home / "k.cu"
    file.write_text("\r\n".join([CODE + " long" * 20 + "\x1b"] * 40), encoding="utf-8-sig")
    counted = {
        1: loads(32),
        2: loads(16, width=16),
        3: {
            "shared_store_requests": 1,
            "shared_store_wavefronts": 8,
            "shared_store_bank_conflicts": 6,
        },
        30: {"branches": 4, "divergent_branches": 2},
        31: {"branches": 1000, "divergent_branches": 1},
    }
    lines = tuple(LineCounters(str(file), number, each) for number, each in counted.items())
    only = launch([request([0], file=file, line=1)], lines=lines)
    budgets = (Budget("sectors_per_request", max=5, why="Try a[row]."),)
    return Profile(
        file,
        (only,),
        kernels={"k": Resources(128, 0, 0, 8, 12)},
        metrics={"sectors_per_request": 9.6},
        budgets=budgets,
    )


def shown(profile):
    console = Console(file=io.StringIO(), width=80, markup=False, highlight=False, soft_wrap=True)
    show_profile(profile, console)
    return console.file.getvalue()


def test_costly_lines_stand_out_without_colour_at_80_columns(profile):
    text = shown(profile)
    flagged = [
        row.partition("│")[0].split()
        for row in text.splitlines()
        if row.startswith("!") and "│" in row
    ]
    assert flagged == [["!", "2", "32", "1"], ["!", "1", "4×", "3"], ["!", "50%", "30"]]
    assert max(map(len, text.splitlines())) <= 80
    assert "... 24 lines with no counts" in text
    assert CODE in text
    assert "\x1b" not in text


def test_resources_and_budgets_follow_the_source(profile):
    text = " ".join(shown(profile).split())
    assert "Spills 8 bytes stored and 12 loaded" in text
    assert "25% on an A100 (8 × 2 of 64 warps), limited by registers" in text
    assert "missed Sectors per global load request: 9.6 (budget: at most 5). Try a[row]." in text


def test_a_loop_of_launches_neither_floods_nor_hides_another_kernel(profile):
    (first,) = profile.launches
    loop = [replace(first, grid=(blocks, 1, 1)) for blocks in range(2, 30)]
    launches = (first, first, *loop, replace(first, kernel="last", symbol="last"))
    kernels = dict.fromkeys(["k", "last"], profile.resources())
    text = shown(replace(profile, launches=launches, kernels=kernels))
    for part in ("launched 2 times", "last<<<1, 64>>>", "Launches not shown: 22."):
        assert part in text


def test_the_page_stands_alone_and_escapes_the_source(profile):
    page = render_page(profile)
    assert page.count('<tr class="costly">') == 3
    assert page.count("<figure>") == 2
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "src=", 'href="http', "url("))
