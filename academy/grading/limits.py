"""How long, and with how much, an answer may run."""

from dataclasses import replace

from academy.processes.watchdog import ProcessLimits

#: Kernels are limited by their instructions. These catch host code that never returns.
SIMULATOR_LIMITS = ProcessLimits(seconds=120, silence=5)
GPU_LIMITS = ProcessLimits(seconds=120)
#: A full-size call also moves a gigabyte in and out, and may validate thousands of launches.
FULL_SIZE_LIMITS = replace(SIMULATOR_LIMITS, silence=30)
