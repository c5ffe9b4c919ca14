"""The stand-in for the CUDA runtime. One module for each family of calls."""

from academy.simulator.runtime import (
    captures,
    copies,
    devices,
    graphs,
    hints,
    kernels,
    memory,
    pools,
    streams,
)
from academy.simulator.runtime.state import Runtime
from academy.simulator.runtime.table import CALLS, dispatch

#: Importing a family enters its calls in the table.
FAMILIES = (devices, memory, pools, hints, copies, kernels, streams, captures, graphs)

__all__ = ["CALLS", "FAMILIES", "Runtime", "dispatch"]
