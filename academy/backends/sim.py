"""The simulator as a device."""

import ctypes
from pathlib import Path

from academy.arrays import Array, Buffer
from academy.simulator import Simulator


class SimDevice:
    """Findings and counters come from the `Simulator`, which the caller opens and closes."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.stream = simulator.create_stream()

    def load(self, path: Path) -> ctypes.CDLL:
        return self.simulator.load(path)

    def upload(self, name: str, buffer: Buffer) -> int:
        return self.simulator.upload(
            buffer.data, name=name, initialized=buffer.role != "out", pinned=buffer.pinned
        )

    def download(self, address: int, like: Array) -> Array:
        return self.simulator.download(address, like=like)

    def free(self, address: int) -> None:
        self.simulator.free(address)

    def synchronize(self) -> None:
        # Only our stream, as a caller would: work left on another then races with the download.
        self.simulator.synchronize(self.stream)
