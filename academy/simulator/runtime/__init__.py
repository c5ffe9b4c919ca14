"""The stand-in for the CUDA runtime. One module for each family of calls."""

from academy.simulator.runtime import copies, devices, graphs, kernels, memory, streams
from academy.simulator.runtime.state import Runtime
from academy.simulator.runtime.table import CALLS, dispatch

#: Importing a family enters its calls in the table.
FAMILIES = (devices, memory, copies, kernels, streams, graphs)

__all__ = ["CALLS", "FAMILIES", "Runtime", "dispatch"]
