import ctypes

import pytest

from academy.simulator import Simulator, simulator_target
from academy.toolchain import build
from tests.simulator.running import HERE


@pytest.fixture(scope="module")
def simulator():
    with Simulator(user_files=[HERE], trace_block=(0, 0, 0)) as opened:
        yield opened


@pytest.fixture(scope="module")
def scripted(simulator):
    """Calls a launcher of scripted.cu. Arrays are uploaded under their argument's name."""
    library = simulator.load(build(HERE / "scripted.cu", simulator_target()).path)

    def call(name, *, fetch=None, **arguments):
        placed = {
            key: value if isinstance(value, int) else simulator.upload(value, name=key)
            for key, value in arguments.items()
        }
        library[name](*map(ctypes.c_uint64, placed.values()))
        simulator.synchronize()
        fetched = simulator.download(placed[fetch], like=arguments[fetch]) if fetch else None
        for key, value in arguments.items():
            if not isinstance(value, int):
                simulator.free(placed[key])
        return simulator.take_report(), fetched

    return call
