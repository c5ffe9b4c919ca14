"""The memory counters equal those that Nsight Compute read on an H100."""

import json

import pytest

from tests.simulator.running import HERE, run

#: ptxas merges this kernel's scalar loads of a row, four into one, which the PTX does not show.
#: So 128 warps make 64 loads from each of two tiles here, and fewer on the card.
UNMERGED = {"matmul_tiled": {"shared_load_wavefronts": 128 * 64 * 2}}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["access_patterns", "wide_shared"])
def test_counters_equal_the_cards(name):
    source = HERE / "hardware_truth" / f"{name}.cu"
    card = json.loads(source.with_suffix(".json").read_text())
    expected = {kernel: counts | UNMERGED.get(kernel, {}) for kernel, counts in card.items()}
    ran = run(source)
    assert ran.summary == []
    assert {
        launch.kernel: {key: launch.counters[key] for key in card[launch.kernel]}
        for launch in ran.launches
    } == expected
