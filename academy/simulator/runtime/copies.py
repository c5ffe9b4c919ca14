"""Copies and memsets."""

from dataclasses import dataclass

from academy.simulator.allocations import Allocation, Kind
from academy.simulator.layout import DEVICE_END, DEVICE_START
from academy.simulator.native import core, host_stack
from academy.simulator.runtime.captures import capturable_stream
from academy.simulator.runtime.state import CudaError, Runtime, put, require
from academy.simulator.runtime.table import Int32, call
from academy.simulator.timeline import Work

#: For the core: later work may race with this; and, leave the target counting as unwritten.
REMEMBER, UNWRITTEN = 1, 2
_DIRECTIONS = ("HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default")
_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE, _DEFAULT = 1, 2, 3, 4
#: A cudaMemcpy of more than this from pageable memory returns before the device has it all.
_STAGED_BYTES = 64 << 10
_COMPARE_SIZES = "Compare the two sizes. Both are in bytes."


@dataclass(frozen=True)
class Rows:
    """`height` runs of `width` bytes, `pitch` apart."""

    address: int
    width: int
    pitch: int = 0
    height: int = 1

    @property
    def span(self) -> int:
        return self.pitch * (self.height - 1) + self.width

    def starts(self) -> list[int]:
        return [self.address + row * self.pitch for row in range(self.height)]


def _check(runtime: Runtime, rows: Rows, role: str) -> Allocation | None:
    """The allocation that holds all of the rows, or None for ordinary host memory."""
    if not rows.address:
        raise CudaError("InvalidValue", f"the {role} is a null pointer", "Allocate it first.")
    allocation = runtime.allocations.find(rows.address)
    if allocation is None:
        if DEVICE_START <= rows.address < DEVICE_END:
            raise CudaError(
                "InvalidValue", f"the {role} is outside every allocation", "Check the offset."
            )
        room = core().sim_heap_block_size(rows.address)
        if 0 < room < rows.span:
            reason = f"it covers {rows.span:,} bytes, but the {role} on the host has {room:,}"
            raise CudaError("InvalidValue", reason, _COMPARE_SIZES)
        return None
    name = runtime.scene.sources.allocation_name
    if allocation.freed_at is not None:
        raise CudaError("InvalidValue", f"the {role} has been freed", "Free it after its last use.")
    size = rows.span
    room = allocation.address + allocation.size - rows.address
    if size > room:
        called = allocation.name or name(allocation.stack)
        reason = (
            f"it covers {size:,} bytes, but the {role}{f' `{called}`' * bool(called)} has {room:,}"
        )
        raise CudaError("InvalidValue", reason, _COMPARE_SIZES)
    return allocation


def _check_pitch(rows: Rows, role: str, error: str) -> None:
    if rows.pitch < rows.width:
        raise CudaError(error, f"the {role}'s pitch is less than the width", "Both are in bytes.")


def _check_not_freed(*allocations: Allocation | None) -> None:
    require(
        all(each is None or each.freed_at is None for each in allocations),
        "a copy or memset of the graph uses memory that has been freed",
        "A graph keeps the addresses that it captured. Free them after its last launch.",
    )


def _holds_host_up(ends: tuple[Allocation | None, ...], sides: list[str]) -> bool:
    """Whether an asynchronous copy waits all the same. Both lists start with the destination."""
    kinds = [allocation.kind if allocation else None for allocation in ends]
    return (
        kinds[0] is None
        or all(kind in (None, Kind.PINNED, Kind.REGISTERED) for kind in kinds)
        or (Kind.MANAGED, "Host") in zip(kinds, sides, strict=False)
    )


def _copy(runtime: Runtime, to: Rows, source: Rows, direction: int, handle: int | None) -> None:
    """`handle` is the stream of an asynchronous copy."""
    if not to.width or not to.height:
        return
    if not 0 <= direction <= _DEFAULT:
        raise CudaError("InvalidMemcpyDirection", f"{direction} is not a direction")
    stream = capturable_stream(runtime, handle or 0)
    for rows, role in ((to, "destination"), (source, "source")):
        if rows.height > 1 or rows.pitch:
            _check_pitch(rows, role, "InvalidPitchValue" if rows.height > 1 else "InvalidValue")
    ends = _check(runtime, to, "destination"), _check(runtime, source, "source")
    said = _DIRECTIONS[direction].split("To")[::-1]
    for allocation, side, role in zip(ends, said, ("destination", "source"), strict=False):
        if side == "Device" and allocation is None:
            reason = (
                f"the direction is cudaMemcpy{_DIRECTIONS[direction]}, but the {role} is host "
                "memory"
            )
            raise CudaError("InvalidValue", reason, "The destination comes first, then the source.")
    to_device, from_device = (bool(each and not each.kind.host_visible) for each in ends)
    size = to.width * to.height
    if handle is not None:
        waits = _holds_host_up(ends, said) and not stream.point.graph
    elif to_device and ends[1] is None and size > _STAGED_BYTES:
        runtime.synchronize(runtime.timeline.position(stream))
        waits = False
    else:
        waits = not (to_device and from_device)

    def action(_: int) -> None:
        _check_not_freed(*ends)
        for target, start in zip(to.starts(), source.starts(), strict=True):
            core().sim_copy(target, start, to.width, 0 if waits else REMEMBER)

    up, down = size * (to_device and not from_device), size * (from_device and not to_device)
    runtime.calls.update(copies=1, bytes_to_device=up, bytes_to_host=down)
    if runtime.fault and waits:
        runtime.wait()
    name = "cudaMemcpy" if handle is None else "cudaMemcpyAsync"
    work = Work("copy", name, host_stack(), action, bytes_to_device=up, bytes_to_host=down)
    runtime.timeline.submit(stream, work)
    if waits:
        runtime.synchronize(stream.point)


@call("cudaMemcpy")
def copy(runtime: Runtime, to: int, source: int, size: int, direction: Int32) -> None:
    _copy(runtime, Rows(to, size), Rows(source, size), direction, None)


@call("cudaMemcpyAsync")
def copy_async(
    runtime: Runtime, to: int, source: int, size: int, direction: Int32, stream: int
) -> None:
    _copy(runtime, Rows(to, size), Rows(source, size), direction, stream)


@call("cudaMemcpy2D")
def copy_rows(
    runtime: Runtime,
    to: int,
    to_pitch: int,
    source: int,
    pitch: int,
    width: int,
    height: int,
    direction: Int32,
) -> None:
    _copy(
        runtime,
        Rows(to, width, to_pitch, height),
        Rows(source, width, pitch, height),
        direction,
        None,
    )


@call("cudaMemcpy2DAsync")
def copy_rows_async(
    runtime: Runtime,
    to: int,
    to_pitch: int,
    source: int,
    pitch: int,
    width: int,
    height: int,
    direction: Int32,
    stream: int,
) -> None:
    _copy(
        runtime,
        Rows(to, width, to_pitch, height),
        Rows(source, width, pitch, height),
        direction,
        stream,
    )


def _symbol(runtime: Runtime, symbol: int) -> Allocation:
    if symbol in runtime.variables:
        module, name = runtime.variables[symbol]
        return module.variable(name)
    managed = runtime.allocations.find(symbol)
    if managed and managed.kind is Kind.MANAGED and not managed.stack:
        return managed
    advice = "Pass the `__device__` or `__constant__` variable itself: no `&` and no quotes."
    raise CudaError("InvalidSymbol", "that is not a device variable", advice)


@call("cudaGetSymbolAddress")
def symbol_address(runtime: Runtime, out: int, symbol: int) -> None:
    put(out, _symbol(runtime, symbol).address)


@call("cudaGetSymbolSize")
def symbol_size(runtime: Runtime, out: int, symbol: int) -> None:
    put(out, _symbol(runtime, symbol).size)


def _in_symbol(
    runtime: Runtime, symbol: int, size: int, offset: int, direction: int, expected: int
) -> Rows:
    if not size:
        return Rows(0, 0)
    rows = Rows(_symbol(runtime, symbol).address + offset, size)
    if direction not in (expected, _DEVICE_TO_DEVICE, _DEFAULT):
        reason = "the direction does not have the variable on the device"
        advice = f"Pass cudaMemcpy{_DIRECTIONS[expected]}, or leave the direction out."
        raise CudaError("InvalidMemcpyDirection", reason, advice)
    return rows


@call("cudaMemcpyToSymbol")
def copy_to_symbol(
    runtime: Runtime, symbol: int, source: int, size: int, offset: int, direction: Int32
) -> None:
    to = _in_symbol(runtime, symbol, size, offset, direction, _HOST_TO_DEVICE)
    _copy(runtime, to, Rows(source, size), direction, None)


@call("cudaMemcpyFromSymbol")
def copy_from_symbol(
    runtime: Runtime, to: int, symbol: int, size: int, offset: int, direction: Int32
) -> None:
    source = _in_symbol(runtime, symbol, size, offset, direction, _DEVICE_TO_HOST)
    _copy(runtime, Rows(to, size), source, direction, None)


@call("cudaMemcpyToSymbolAsync")
def copy_to_symbol_async(
    runtime: Runtime,
    symbol: int,
    source: int,
    size: int,
    offset: int,
    direction: Int32,
    stream: int,
) -> None:
    to = _in_symbol(runtime, symbol, size, offset, direction, _HOST_TO_DEVICE)
    _copy(runtime, to, Rows(source, size), direction, stream)


@call("cudaMemcpyFromSymbolAsync")
def copy_from_symbol_async(
    runtime: Runtime, to: int, symbol: int, size: int, offset: int, direction: Int32, stream: int
) -> None:
    source = _in_symbol(runtime, symbol, size, offset, direction, _DEVICE_TO_HOST)
    _copy(runtime, Rows(to, size), source, direction, stream)


def _fill(runtime: Runtime, rows: Rows, value: int, handle: int | None) -> None:
    if not rows.width or not rows.height:
        return
    stream = capturable_stream(runtime, handle or 0)
    if rows.height > 1:
        _check_pitch(rows, "destination", "InvalidValue")
    allocation = _check(runtime, rows, "destination")
    if allocation is None:
        raise CudaError("InvalidValue", "the destination is host memory", "Use `memset` for that.")

    def action(_: int) -> None:
        _check_not_freed(allocation)
        for start in rows.starts():
            core().sim_fill(start, value % 256, rows.width, REMEMBER)

    runtime.timeline.submit(stream, Work("memset", "cudaMemset", host_stack(), action))
    if handle is None and allocation.kind.host_visible:
        runtime.synchronize(stream.point)


@call("cudaMemset")
def fill(runtime: Runtime, to: int, value: Int32, size: int) -> None:
    _fill(runtime, Rows(to, size), value, None)


@call("cudaMemsetAsync")
def fill_async(runtime: Runtime, to: int, value: Int32, size: int, stream: int) -> None:
    _fill(runtime, Rows(to, size), value, stream)


@call("cudaMemset2D")
def fill_rows(runtime: Runtime, to: int, pitch: int, value: Int32, width: int, height: int) -> None:
    _fill(runtime, Rows(to, width, pitch, height), value, None)


@call("cudaMemset2DAsync")
def fill_rows_async(
    runtime: Runtime, to: int, pitch: int, value: Int32, width: int, height: int, stream: int
) -> None:
    _fill(runtime, Rows(to, width, pitch, height), value, stream)
