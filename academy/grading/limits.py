"""How long, and with how much, an answer may run."""

from academy.processes.watchdog import ProcessLimits

#: Kernels are limited by their instructions. These catch host code that never returns.
SIMULATOR_LIMITS = ProcessLimits(seconds=120, silence=5)
GPU_LIMITS = ProcessLimits(seconds=120)
