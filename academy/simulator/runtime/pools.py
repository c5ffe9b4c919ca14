"""Allocating and freeing in stream order."""

from academy.simulator.allocations import Kind
from academy.simulator.native import core, host_stack
from academy.simulator.runtime.captures import (
    capturable_stream,
    capture_at,
    capture_error,
    check_capture_mode,
)
from academy.simulator.runtime.devices import check_device
from academy.simulator.runtime.memory import owned, release, reserve
from academy.simulator.runtime.state import CudaError, Runtime, get_int, put, require
from academy.simulator.runtime.table import Int32, call
from academy.simulator.timeline import Work

_DEFAULT_POOL = 0x10
#: The cudaMemPoolAttr… that are not read-only.
_SETTABLE = (1, 2, 3, 4, 6, 8)
_ON_DEVICE = 1


class Pool:
    """Every pool behaves alike, so only its handle matters."""


def _check_pool(runtime: Runtime, handle: int) -> None:
    live = handle == _DEFAULT_POOL or isinstance(runtime.handles.get(handle), Pool)
    require(live, "that is not a live memory pool", "Get one from cudaDeviceGetDefaultMemPool.")


@call("cudaMallocAsync")
def allocate(runtime: Runtime, out: int, size: int, handle: int) -> None:
    stream = capturable_stream(runtime, handle)
    capture = capture_at(stream.point)
    allocation = reserve(runtime, out, size, Kind.DEVICE, captured=capture is not None)
    if allocation is None:
        return
    allocation.pooled = True
    if capture:
        allocation.in_graph = True
        capture.allocations.append(allocation)

    def action(_: int) -> None:
        # A graph allocates at the same address in every launch.
        if allocation.freed_at is not None:
            runtime.allocations.restore(allocation)
            runtime.calls["live_bytes"] += size
        core().sim_check_whole(allocation.address, True)

    runtime.timeline.submit(stream, Work("allocation", "cudaMallocAsync", host_stack(), action))


@call("cudaMallocFromPoolAsync")
def allocate_from_pool(runtime: Runtime, out: int, size: int, pool: int, stream: int) -> None:
    _check_pool(runtime, pool)
    allocate(runtime, out, size, stream)


@call("cudaFreeAsync")
def free(runtime: Runtime, address: int, handle: int) -> None:
    stream = capturable_stream(runtime, handle)
    if not address:
        return
    allocation = owned(runtime, address, Kind.DEVICE, Kind.MANAGED)
    if allocation.kind is Kind.MANAGED:
        raise CudaError("NotSupported", "that is managed memory", "Free it with cudaFree.")
    capture, stack = capture_at(stream.point), host_stack()
    if capture is None:
        check_capture_mode(runtime)
    elif not allocation.in_graph:
        reason = "the memory was not allocated by a graph, so {capture} cannot free it"
        advice = "Allocate it inside the capture too, or free it outside."
        raise capture_error(runtime, capture, "InvalidValue", reason, advice)

    def action(_: int) -> None:
        owned(runtime, address, Kind.DEVICE)
        core().sim_check_whole(address, False)
        release(runtime, allocation, stack)

    runtime.timeline.submit(stream, Work("free", "cudaFreeAsync", stack, action))


@call("cudaDeviceGetDefaultMemPool")
def default_pool(runtime: Runtime, out: int, device: Int32) -> None:
    check_device(device)
    put(out, _DEFAULT_POOL)


@call("cudaDeviceGetMemPool")
def current_pool(runtime: Runtime, out: int, device: Int32) -> None:
    check_device(device, "InvalidValue")
    put(out, _DEFAULT_POOL)


@call("cudaMemPoolCreate")
def create_pool(runtime: Runtime, out: int, properties: int) -> None:
    check_capture_mode(runtime)
    kind, _, location, device = (get_int(properties + 4 * field) for field in range(4))
    require(bool(kind and location), "the properties lack `allocType` or `location.type`")
    if location == _ON_DEVICE:
        check_device(device, "InvalidValue")
    put(out, runtime.new_handle(Pool()))


@call("cudaMemPoolDestroy")
def destroy_pool(runtime: Runtime, handle: int) -> None:
    check_capture_mode(runtime)
    _check_pool(runtime, handle)
    require(handle != _DEFAULT_POOL, "the default pool cannot be destroyed")
    del runtime.handles[handle]


@call("cudaMemPoolTrimTo")
def trim_pool(runtime: Runtime, handle: int) -> None:
    check_capture_mode(runtime)
    _check_pool(runtime, handle)


@call("cudaMemPoolSetAttribute")
def set_pool_attribute(runtime: Runtime, handle: int, attribute: Int32) -> None:
    check_capture_mode(runtime)
    _check_pool(runtime, handle)
    require(attribute in _SETTABLE, f"{attribute} is not an attribute that can be set")
