import numpy as np
import pytest

from academy.inference.generated import TINY, generate_weights
from academy.inference.parts import link_engine


@pytest.fixture(scope="session")
def tiny():
    return generate_weights(TINY, np.random.default_rng(0))


@pytest.fixture(scope="session")
def reference_library():
    """The engine from the reference parts, for the simulator."""
    return link_engine({}, None)
