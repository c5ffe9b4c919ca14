"""How long, and with how much, an answer may run.

Only CPU time can fail an answer. The limits by the wall clock give MachineError.
"""

from dataclasses import replace

from academy.processes.limits import ProcessLimits

#: Kernels are limited by their instructions. `silence` catches host code that never returns.
SIMULATOR_LIMITS = ProcessLimits(seconds=900, silence=5, idle_seconds=30)
#: The host spins while it waits for a GPU, so a kernel that never ends uses CPU time too.
GPU_LIMITS = ProcessLimits(seconds=900, cpu_seconds=120)
#: A full-size call also moves a gigabyte in and out, and may validate thousands of launches.
FULL_SIZE_LIMITS = replace(SIMULATOR_LIMITS, silence=30)
