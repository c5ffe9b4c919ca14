"""The card whose limits the simulator enforces: an A100 with 40 GB."""

import math
from dataclasses import dataclass

from academy.simulator.layout import round_up

NAME = "Simulated NVIDIA A100"
MEMORY_BYTES = 40 << 30
MULTIPROCESSORS = 108
WARPS_PER_MULTIPROCESSOR = 64
BLOCKS_PER_MULTIPROCESSOR = 32
REGISTERS = 65536
SHARED_PER_MULTIPROCESSOR = 164 << 10
SHARED_RESERVED = 1 << 10
SHARED_DEFAULT = 48 << 10
SHARED_OPT_IN = SHARED_PER_MULTIPROCESSOR - SHARED_RESERVED
PERSISTING_L2_BYTES = 30 << 20
STACK_BYTES = 512 << 10
THREADS_PER_BLOCK = 1024
BLOCK_LIMITS = (1024, 1024, 64)
GRID_LIMITS = (2**31 - 1, 65535, 65535)
_SCHEDULERS = 4

#: Each is a field of cudaDeviceProp, the name of a cudaDevAttr…, or both.
PROPERTIES: tuple[tuple[str | None, str | None, int], ...] = (
    ("major", "ComputeCapabilityMajor", 8),
    ("minor", "ComputeCapabilityMinor", 0),
    ("totalGlobalMem", None, MEMORY_BYTES),
    ("totalConstMem", "TotalConstantMemory", 64 << 10),
    ("multiProcessorCount", "MultiProcessorCount", MULTIPROCESSORS),
    ("warpSize", "WarpSize", 32),
    ("maxThreadsPerBlock", "MaxThreadsPerBlock", THREADS_PER_BLOCK),
    ("maxThreadsPerMultiProcessor", "MaxThreadsPerMultiProcessor", 32 * WARPS_PER_MULTIPROCESSOR),
    ("maxBlocksPerMultiProcessor", "MaxBlocksPerMultiprocessor", BLOCKS_PER_MULTIPROCESSOR),
    *((f"maxThreadsDim[{i}]", f"MaxBlockDim{'XYZ'[i]}", n) for i, n in enumerate(BLOCK_LIMITS)),
    *((f"maxGridSize[{i}]", f"MaxGridDim{'XYZ'[i]}", n) for i, n in enumerate(GRID_LIMITS)),
    ("regsPerBlock", "MaxRegistersPerBlock", REGISTERS),
    ("regsPerMultiprocessor", "MaxRegistersPerMultiprocessor", REGISTERS),
    ("sharedMemPerBlock", "MaxSharedMemoryPerBlock", SHARED_DEFAULT),
    ("sharedMemPerBlockOptin", "MaxSharedMemoryPerBlockOptin", SHARED_OPT_IN),
    ("sharedMemPerMultiprocessor", "MaxSharedMemoryPerMultiprocessor", SHARED_PER_MULTIPROCESSOR),
    ("reservedSharedMemPerBlock", "ReservedSharedMemoryPerBlock", SHARED_RESERVED),
    ("l2CacheSize", "L2CacheSize", 40 << 20),
    ("persistingL2CacheMaxSize", "MaxPersistingL2CacheSize", PERSISTING_L2_BYTES),
    ("accessPolicyMaxWindowSize", "MaxAccessPolicyWindowSize", 128 << 20),
    ("globalL1CacheSupported", "GlobalL1CacheSupported", 1),
    ("localL1CacheSupported", "LocalL1CacheSupported", 1),
    ("memoryBusWidth", "GlobalMemoryBusWidth", 5120),
    ("memPitch", "MaxPitch", 2**31 - 1),
    ("textureAlignment", "TextureAlignment", 512),
    ("texturePitchAlignment", "TexturePitchAlignment", 32),
    ("surfaceAlignment", "SurfaceAlignment", 512),
    ("asyncEngineCount", "AsyncEngineCount", 3),
    (None, "ClockRate", 1_410_000),
    (None, "MemoryClockRate", 1_215_000),
    (None, "GpuOverlap", 1),
    (None, "SingleToDoublePrecisionPerfRatio", 2),
    ("concurrentKernels", "ConcurrentKernels", 1),
    ("ECCEnabled", "EccEnabled", 1),
    ("unifiedAddressing", "UnifiedAddressing", 1),
    ("canMapHostMemory", "CanMapHostMemory", 1),
    ("hostRegisterSupported", "HostRegisterSupported", 1),
    ("hostRegisterReadOnlySupported", "HostRegisterReadOnlySupported", 1),
    ("canUseHostPointerForRegisteredMem", "CanUseHostPointerForRegisteredMem", 1),
    ("managedMemory", "ManagedMemory", 1),
    ("concurrentManagedAccess", "ConcurrentManagedAccess", 1),
    ("memoryPoolsSupported", "MemoryPoolsSupported", 1),
    ("streamPrioritiesSupported", "StreamPrioritiesSupported", 1),
    ("cooperativeLaunch", "CooperativeLaunch", 1),
    ("computePreemptionSupported", "ComputePreemptionSupported", 1),
)


@dataclass(frozen=True)
class Occupancy:
    #: How many blocks one multiprocessor could hold if only that resource limited it.
    limits: dict[str, int]
    warps_per_block: int

    @property
    def blocks(self) -> int:
        return min(self.limits.values())

    @property
    def fraction(self) -> float:
        return self.blocks * self.warps_per_block / WARPS_PER_MULTIPROCESSOR

    @property
    def limited_by(self) -> str:
        return min(self.limits, key=self.limits.__getitem__)


def warps_that_fit(registers: int) -> int:
    """On one multiprocessor. Each scheduler has its own share of the registers."""
    return REGISTERS // _SCHEDULERS // round_up(32 * max(registers, 1), 256) * _SCHEDULERS


def occupancy(threads: int, registers: int, shared_bytes: int) -> Occupancy:
    warps = math.ceil(threads / 32)
    limits = {
        "warps": WARPS_PER_MULTIPROCESSOR // warps if threads <= THREADS_PER_BLOCK else 0,
        "blocks": BLOCKS_PER_MULTIPROCESSOR,
        "registers": warps_that_fit(registers) // warps,
        "shared memory": SHARED_PER_MULTIPROCESSOR // round_up(shared_bytes + SHARED_RESERVED, 128),
    }
    return Occupancy(limits, warps)
