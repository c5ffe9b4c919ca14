"""Allocating and freeing."""

import ctypes
import struct

from academy.simulator import card
from academy.simulator.allocations import Allocation, Kind
from academy.simulator.diagnosis.control import unsupported
from academy.simulator.layout import round_up
from academy.simulator.native import core, host_stack
from academy.simulator.runtime.state import CudaError, Runtime, put
from academy.simulator.runtime.table import call
from academy.simulator.timeline import Work

_PITCH = 512
#: As cudaMemoryType numbers them.
_MEMORY_TYPES = {Kind.PINNED: 1, Kind.REGISTERED: 1, Kind.MANAGED: 3}


def _allocate(runtime: Runtime, size: int, kind: Kind, at: int = 0) -> int:
    if size > card.MEMORY_BYTES:
        reason = f"{size:,} bytes do not fit the {card.MEMORY_BYTES >> 30} GB of an A100"
        raise CudaError(
            "MemoryAllocation", reason, "Check the size for overflow or a negative factor."
        )
    if size == 0:
        return 0
    allocations, limit = runtime.allocations, runtime.limits.device_bytes
    fits = allocations.live_bytes + size <= limit
    allocation = allocations.allocate(size, kind, host_stack(), at) if fits else None
    if allocation is None:
        what = (
            f"more than {limit >> 20:,} MiB of device memory" if not fits else "so much memory here"
        )
        site = runtime.scene.host().site(f"asks for {size:,} bytes more")
        runtime.halt(unsupported(what, site, "Try a smaller size."))
        raise CudaError("MemoryAllocation")
    calls = runtime.calls
    calls.update(allocations=1, host_visible_allocations=kind.host_visible, live_bytes=size)
    calls["peak_bytes"] = max(calls["peak_bytes"], calls["live_bytes"])
    return allocation.address


@call("cudaMalloc cudaMallocAsync cudaMallocFromPoolAsync")
def allocate(runtime: Runtime, out: int, size: int) -> None:
    put(out, _allocate(runtime, size, Kind.DEVICE))


@call("cudaMallocManaged")
def allocate_managed(runtime: Runtime, out: int, size: int) -> None:
    put(out, _allocate(runtime, size, Kind.MANAGED))


@call("cudaMallocHost cudaHostAlloc")
def allocate_pinned(runtime: Runtime, out: int, size: int) -> None:
    put(out, _allocate(runtime, size, Kind.PINNED))


@call("cudaMallocPitch")
def allocate_rows(runtime: Runtime, out: int, out_pitch: int, width: int, height: int) -> None:
    pitch = round_up(width, _PITCH)
    address = _allocate(runtime, pitch * height, Kind.DEVICE)
    if allocation := runtime.allocations.find(address):
        allocation.pitch, allocation.width = pitch, width
    put(out, address)
    put(out_pitch, pitch)


@call("cudaHostRegister")
def register(runtime: Runtime, address: int, size: int) -> None:
    if runtime.allocations.find(address):
        raise CudaError("HostMemoryAlreadyRegistered", "that memory is pinned already")
    if not address or not size:
        raise CudaError("InvalidValue", "the range is empty")
    _allocate(runtime, size, Kind.REGISTERED, address)


def _owned(runtime: Runtime, address: int, *kinds: Kind) -> Allocation:
    allocation = runtime.allocations.find(address)
    advice = (
        "Free each allocation once, by the pointer and with the partner of the call that made it."
    )
    if allocation is None:
        raise CudaError("InvalidValue", "the pointer did not come from the CUDA runtime", advice)
    if allocation.freed_at is not None:
        line = runtime.scene.sources.host_line(allocation.freed_at).number
        raise CudaError(
            "InvalidValue", "it was freed already" + f", on line {line}" * bool(line), advice
        )
    if allocation.address != address:
        raise CudaError("InvalidValue", "the pointer is not the start of an allocation", advice)
    if allocation.kind not in kinds:
        raise CudaError("InvalidValue", f"that is {allocation.kind.value} memory", advice)
    return allocation


def _free(runtime: Runtime, allocation: Allocation) -> None:
    runtime.allocations.free(allocation, host_stack())
    runtime.calls.update(frees=1, live_bytes=-allocation.size)


def _wait_and_free(runtime: Runtime, address: int, *kinds: Kind) -> None:
    if address:
        allocation = _owned(runtime, address, *kinds)
        runtime.synchronize()
        _free(runtime, allocation)


@call("cudaFree")
def free(runtime: Runtime, address: int) -> None:
    _wait_and_free(runtime, address, Kind.DEVICE, Kind.MANAGED)


@call("cudaFreeHost")
def free_pinned(runtime: Runtime, address: int) -> None:
    _wait_and_free(runtime, address, Kind.PINNED)


@call("cudaHostUnregister")
def unregister(runtime: Runtime, address: int) -> None:
    _wait_and_free(runtime, address, Kind.REGISTERED)


@call("cudaFreeAsync")
def free_in_order(runtime: Runtime, address: int, handle: int) -> None:
    stream = runtime.stream(handle)
    # A graph keeps its memory for every replay.
    if address and not stream.point.graph:
        allocation = _owned(runtime, address, Kind.DEVICE)
        work = Work("free", "cudaFreeAsync", host_stack(), lambda _: core().sim_check_free(address))
        runtime.timeline.submit(stream, work)
        _free(runtime, allocation)


@call("cudaHostGetDevicePointer")
def device_pointer(runtime: Runtime, out: int, address: int) -> None:
    allocation = runtime.allocations.find(address)
    if allocation is None or not allocation.kind.host_visible:
        raise CudaError(
            "InvalidValue", "that memory is not pinned", "Allocate it with cudaHostAlloc."
        )
    put(out, address)


@call("cudaPointerGetAttributes")
def describe_pointer(runtime: Runtime, out: int, address: int) -> None:
    allocation = runtime.allocations.find(address)
    fields = 0, -2, 0, address
    if allocation and allocation.freed_at is None:
        on_host = address if allocation.kind.host_visible else 0
        fields = _MEMORY_TYPES.get(allocation.kind, 2), 0, address, on_host
    ctypes.memmove(out, struct.pack("iiQQ", *fields), 24)


@call("cudaMemGetInfo")
def memory_left(runtime: Runtime, left: int, total: int) -> None:
    put(left, runtime.limits.device_bytes - runtime.allocations.live_bytes)
    put(total, card.MEMORY_BYTES)


@call("cudaMemPrefetchAsync cudaMemAdvise cudaStreamAttachMemAsync")
@call("cudaMemPoolSetAttribute cudaMemPoolTrimTo cudaMemPoolDestroy")
def placement_hint(runtime: Runtime) -> None:
    """These change speed alone."""


@call("cudaDeviceGetDefaultMemPool cudaDeviceGetMemPool cudaMemPoolCreate")
def memory_pool(runtime: Runtime, out: int) -> None:
    put(out, runtime.new_handle(None))
