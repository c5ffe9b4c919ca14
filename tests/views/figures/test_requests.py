from dataclasses import replace

import pytest

from academy.errors import AcademyError
from academy.views.figures import banks, sectors
from tests.profiling.samples import array, launch, launches_of, patterns, request

SHARED = [array("tile", "shared")]


@pytest.mark.slow
def test_sectors_of_real_strides():
    pictures = [sectors(each, store=False) for each in launches_of("strided")]
    assert [(p.sectors, p.useful_bytes) for p in pictures] == [
        (1, 4),
        (4, 128),
        (8, 128),
        (32, 128),
    ]
    assert pictures[-1].title == "32 lanes touch 32 sectors for 128 useful bytes"
    assert "512 bytes apart" in pictures[-1].alt
    ragged = sectors(launches_of("ragged")[0], store=False)
    assert (ragged.lanes, ragged.width, ragged.sectors, ragged.moved_bytes) == (11, 8, 11, 352)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("float", [(1, 0), (1, 0), (2, 1), (32, 31)]),
        ("double", [(4, 2)]),
        ("float4", [(4, 0), (8, 4), (2, 0)]),
    ],
)
def test_banks_of_real_strides(word, expected):
    pictures = [banks(each, store=False) for each in launches_of(f"through_shared<{word}>")]
    assert [(p.wavefronts, p.conflicts) for p in pictures] == expected


@pytest.mark.slow
def test_pictures_agree_with_the_cost_that_the_simulator_counted():
    for each in patterns().launches:
        for one in {(r.array, r.store): r for r in each.trace}.values():
            alone = replace(each, trace=(one,))
            shared = each.arrays[one.array].space == "shared"
            assert (banks(alone).wavefronts if shared else sectors(alone).sectors) == one.cost


def test_the_default_is_the_most_wasteful_request_and_not_the_widest():
    wide = request(range(0, 512, 16), width=16, cost=16, line=1)
    gappy = request(range(0, 256, 8), cost=8, line=2, array=1, store=True)
    traced = launch([wide, gappy], [array("a"), array("b")])
    assert sectors(traced).array == "b"
    for choice in ({"array": "a"}, {"line": 1}, {"store": False}):
        assert sectors(traced, **choice).sectors == 16
    with pytest.raises(AcademyError, match="line 1 loads from a; line 2 stores to b"):
        sectors(traced, array="c")
    with pytest.raises(AcademyError, match="no shared memory request"):
        banks(traced)


def test_lanes_that_share_a_word_do_not_conflict():
    picture = banks(launch([request([0, 0, 0, 128, 128, 4], cost=2)], SHARED))
    assert picture.title == "2-way bank conflict: 6 lanes take 2 wavefronts instead of 1"


def test_neighbours_pair_up_for_wide_loads_but_not_for_stores():
    pairs = [lane // 2 * 16 for lane in range(32)]
    load, store = (launch([request(pairs, width=16, store=s)], SHARED) for s in (False, True))
    assert (banks(load).wavefronts, banks(store).wavefronts) == (2, 4)
