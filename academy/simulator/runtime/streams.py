"""Streams and events."""

import ctypes
from dataclasses import dataclass

from academy.simulator.native import host_stack
from academy.simulator.runtime.state import CudaError, Runtime, put, put_int
from academy.simulator.runtime.table import Int32, call
from academy.simulator.timeline import Point, Stream, Work

#: What cudaEventElapsedTime gives. The simulator has no times, and programs divide by this one.
PLACEHOLDER_MILLISECONDS = 1.0
_NON_BLOCKING, _DISABLE_TIMING = 1, 2


@dataclass
class Event:
    timed: bool
    point: Point | None = None


@call("cudaStreamCreate")
def create_stream(runtime: Runtime, out: int) -> None:
    create_stream_with_flags(runtime, out, 0)


@call("cudaStreamCreateWithFlags cudaStreamCreateWithPriority")
def create_stream_with_flags(runtime: Runtime, out: int, flags: Int32) -> None:
    put(out, runtime.new_stream(blocking=not flags & _NON_BLOCKING).handle)


@call("cudaStreamDestroy")
def destroy_stream(runtime: Runtime, handle: int) -> None:
    stream, timeline = runtime.lookup(handle, Stream), runtime.timeline
    del runtime.handles[handle]
    # The default stream still waits for whatever it has left to do.
    if stream.blocking and not stream.point.done & ~timeline.host.done:
        timeline.blocking.remove(stream)


@call("cudaStreamGetFlags")
def stream_flags(runtime: Runtime, handle: int, out: int) -> None:
    stream = runtime.stream(handle)
    put_int(out, _NON_BLOCKING if stream.handle and not stream.blocking else 0)


@call("cudaStreamGetPriority cudaStreamGetDevice")
def stream_zero(runtime: Runtime, handle: int, out: int) -> None:
    runtime.stream(handle)
    put_int(out, 0)


@call("cudaDeviceGetStreamPriorityRange")
def priority_range(runtime: Runtime, least: int, greatest: int) -> None:
    for out, priority in ((least, 0), (greatest, -5)):
        if out:
            put_int(out, priority)


@call("cudaStreamSynchronize cudaStreamQuery")
def wait_for_stream(runtime: Runtime, handle: int) -> None:
    """A query always finds the work done, and a host that has seen that may rely on it."""
    runtime.synchronize(runtime.timeline.position(runtime.stream(handle)))


@call("cudaStreamWaitEvent")
def wait_on_stream(runtime: Runtime, handle: int, event: int) -> None:
    stream, point = runtime.stream(handle), runtime.lookup(event, Event).point
    stream.point = stream.point.joined(point or Point())


@call("cudaLaunchHostFunc")
def call_host(runtime: Runtime, handle: int, function: int, data: int) -> None:
    callback = ctypes.CFUNCTYPE(None, ctypes.c_uint64)(function)
    work = Work("host", "cudaLaunchHostFunc", host_stack(), lambda _: callback(data))
    runtime.timeline.submit(runtime.stream(handle), work)


@call("cudaStreamAddCallback")
def call_host_with_status(runtime: Runtime, handle: int, function: int, data: int) -> None:
    callback = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_int, ctypes.c_uint64)(function)
    work = Work("host", "cudaStreamAddCallback", host_stack(), lambda _: callback(handle, 0, data))
    runtime.timeline.submit(runtime.stream(handle), work)


@call("cudaEventCreate")
def create_event(runtime: Runtime, out: int) -> None:
    create_event_with_flags(runtime, out, 0)


@call("cudaEventCreateWithFlags")
def create_event_with_flags(runtime: Runtime, out: int, flags: Int32) -> None:
    put(out, runtime.new_handle(Event(timed=not flags & _DISABLE_TIMING)))


@call("cudaEventDestroy")
def destroy_event(runtime: Runtime, handle: int) -> None:
    runtime.lookup(handle, Event)
    del runtime.handles[handle]


@call("cudaEventRecord cudaEventRecordWithFlags")
def record(runtime: Runtime, event: int, handle: int) -> None:
    stream = runtime.stream(handle)
    stream.point = runtime.lookup(event, Event).point = runtime.timeline.position(stream)


@call("cudaEventSynchronize cudaEventQuery")
def wait_for_event(runtime: Runtime, event: int) -> None:
    runtime.synchronize(runtime.lookup(event, Event).point or Point())


@call("cudaEventElapsedTime")
def elapsed(runtime: Runtime, out: int, start: int, end: int) -> None:
    for event in (runtime.lookup(start, Event), runtime.lookup(end, Event)):
        if event.point is None or not event.timed:
            reason = "an event was never recorded, or was made without timing"
            raise CudaError("InvalidResourceHandle", reason, "Record both with cudaEventRecord.")
        if event.point.done & ~runtime.timeline.host.done:
            reason = (
                "the host has not waited for the events, so on a card they may not have happened"
            )
            raise CudaError("NotReady", reason, "Call cudaEventSynchronize on the later one first.")
    put(out, PLACEHOLDER_MILLISECONDS, ctypes.c_float)
