import pytest

from tensorcraft_ops.native import close_simulator


@pytest.fixture(autouse=True, scope="module")
def _one_simulator_for_each_file():
    yield
    close_simulator()
