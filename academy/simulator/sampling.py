"""What is known of a call that was too large to run whole."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from academy.simulator.records import Dim3, Sample

Stores = NDArray[np.uint64]


def no_stores() -> Stores:
    return np.zeros((0, 3), np.uint64)


@dataclass
class Sampling:
    effort: int = 0
    #: The grid of each kernel's largest launch, whether it ran or not.
    grids: dict[str, Dim3] = field(default_factory=dict)
    #: The first launch that did not run whole. Memory is not what a card would leave after it.
    sample: Sample | None = None
    #: The block, address and size of the sample's stores, if nothing else could change them.
    stores: Stores = field(default_factory=no_stores)
    #: What the host had copied from the device by then. All that it reads later is unreliable.
    bytes_to_host: int = 0
