"""Capturing streams."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from academy.simulator.diagnosis.scene import make_finding
from academy.simulator.native import host_stack
from academy.simulator.ptx.syntax import UnsupportedError
from academy.simulator.records import Site
from academy.simulator.runtime.state import (
    Capture,
    CaptureMode,
    CudaError,
    Runtime,
    get_int,
    put,
    put_int,
    require,
)
from academy.simulator.runtime.table import Int32, call
from academy.simulator.timeline import Event, Point, Stream
from academy.toolchain import find_compiler

#: As cudaStreamCaptureStatus numbers them.
_NONE, _ACTIVE, _INVALIDATED = range(3)
MOVE_IT_OUT = "Make this call before cudaStreamBeginCapture or after cudaStreamEndCapture."
NOTHING_TO_WAIT_FOR = (
    "Captured work does not run yet, and the graph keeps it in order. Remove this call, or make it "
    "after cudaGraphLaunch."
)
_USE_THE_CAPTURED_STREAM = (
    "Put the work on the captured stream: `kernel<<<grid, block, 0, stream>>>`, cudaMemcpyAsync or "
    "cudaMemsetAsync. If it does not belong in the graph, move it out of the capture."
)


def capture_at(point: Point | None) -> Capture | None:
    return point.graph if point and isinstance(point.graph, Capture) else None


def _beginning(runtime: Runtime, capture: Capture) -> Site:
    return Site(*runtime.scene.sources.host_line(capture.stack), "the capture begins here")


def capture_error(
    runtime: Runtime, capture: Capture, name: str, reason: str, advice: str
) -> CudaError:
    """`{capture}` in the reason names it. Of a capture's errors, only the first is a finding."""
    if capture.invalidated:
        return CudaError(name)
    site = _beginning(runtime, capture)
    title = f"the capture that began on line {site.line}" if site.line else "a stream capture"
    return CudaError(name, reason.replace("{capture}", title), advice, related=site)


def invalidate(
    runtime: Runtime, captures: Sequence[Capture], name: str, reason: str, advice: str
) -> CudaError:
    """The error of a call that invalidates these captures."""
    named = min(captures, key=lambda capture: capture.invalidated)
    error = capture_error(runtime, named, name, f"{reason}. The capture is invalidated", advice)
    for capture in captures:
        capture.invalidated = True
    return error


@contextmanager
def invalidating(stream: Stream) -> Iterator[None]:
    """An error in this block invalidates the stream's capture, if it has one."""
    try:
        yield
    except CudaError:
        if capture := capture_at(stream.point):
            capture.invalidated = True
        raise


def check_capture_mode(runtime: Runtime, advice: str = MOVE_IT_OUT) -> None:
    """For the calls that CUDA names "potentially unsafe", which only relaxed captures allow."""
    mode, thread = runtime.thread.capture_mode, threading.get_native_id()
    strict = [
        capture
        for capture in runtime.captures
        if CaptureMode.RELAXED not in (capture.mode, mode)
        and (capture.thread == thread or capture.mode == mode == CaptureMode.GLOBAL)
    ]
    if strict:
        if all(capture.thread != thread for capture in strict):
            advice = (
                "Another host thread is capturing. Begin that capture with "
                "cudaStreamCaptureModeThreadLocal, or wait until it has ended."
            )
        reason = "it is not allowed during {capture}"
        raise invalidate(runtime, strict, "StreamCaptureUnsupported", reason, advice)


def _blocked_by(runtime: Runtime, stream: Stream) -> list[Capture]:
    """The default stream waits for blocking streams, and cannot wait for one that is captured."""
    if stream is not runtime.timeline.default:
        return []
    return [each for each in runtime.captures if any(member.blocking for member in each.members)]


def _check_default_stream(runtime: Runtime, stream: Stream) -> None:
    if captures := _blocked_by(runtime, stream):
        reason = "it uses the default stream, which would have to wait for {capture}"
        raise invalidate(
            runtime, captures, "StreamCaptureImplicit", reason, _USE_THE_CAPTURED_STREAM
        )


def capturable_stream(runtime: Runtime, handle: int) -> Stream:
    """The stream of a call that a capture can record."""
    stream = runtime.stream(handle)
    _check_default_stream(runtime, stream)
    capture = capture_at(stream.point)
    if capture and capture.invalidated:
        raise CudaError("StreamCaptureInvalidated")
    return stream


def uncaptured_stream(runtime: Runtime, handle: int, advice: str = MOVE_IT_OUT) -> Stream:
    """The stream of a call that no capture can record."""
    stream = runtime.stream(handle)
    _check_default_stream(runtime, stream)
    if capture := capture_at(stream.point):
        reason = "it is not allowed on a stream of {capture}"
        raise invalidate(runtime, [capture], "StreamCaptureUnsupported", reason, advice)
    return stream


def recording_capture(runtime: Runtime, event: Event) -> Capture | None:
    """The capture that recorded the event, which must still be under way."""
    capture = capture_at(event.point)
    if capture and (capture.invalidated or capture not in runtime.captures):
        reason = "the event was recorded in {capture}, and has no meaning after its end"
        advice = "Record it outside the capture, such as just after cudaGraphLaunch."
        raise capture_error(runtime, capture, "InvalidValue", reason, advice)
    return capture


def follow_event(runtime: Runtime, stream: Stream, event: Event) -> None:
    """A stream that waits for a captured event joins the capture."""
    own, other = capture_at(stream.point), recording_capture(runtime, event)
    if own and event.point and not other:
        reason = "the stream is in {capture}, but the event was recorded outside it"
        advice = "Wait for it before cudaStreamBeginCapture, or record it inside the capture."
        raise invalidate(runtime, [own], "StreamCaptureIsolation", reason, advice)
    if own and other and own is not other:
        reason = "the event belongs to {capture}, and the stream to another capture"
        advice = "Begin one capture only. Other streams join it by waiting for its events."
        raise invalidate(runtime, [other, own], "StreamCaptureMerge", reason, advice)
    if other and stream is runtime.timeline.default:
        reason = "the default stream cannot join {capture}"
        advice = "Let a stream from cudaStreamCreate wait for the event."
        raise invalidate(runtime, [other], "StreamCaptureImplicit", reason, advice)
    if other:
        other.members.setdefault(stream, stream.point)
    stream.point = stream.point.joined(event.point or Point())


def close_capture(runtime: Runtime, capture: Capture) -> None:
    runtime.captures.remove(capture)
    for stream, point in capture.members.items():
        stream.point = point


def abandon_captures(runtime: Runtime) -> None:
    """The user's code has returned, so a capture that is still under way will never end."""
    for capture in list(runtime.captures):
        close_capture(runtime, capture)
        if not capture.invalidated:
            message = "the capture that begins here is never ended, so its work never runs."
            advice = "Call cudaStreamEndCapture on every path, then launch the graph."
            site = _beginning(runtime, capture)
            runtime.ledger.add(make_finding("api-misuse", message, advice, site))


@call("cudaStreamBeginCapture")
def begin_capture(runtime: Runtime, handle: int, mode: Int32) -> None:
    stream = runtime.stream(handle)
    require(mode in list(CaptureMode), f"{mode} is not a capture mode")
    _check_default_stream(runtime, stream)
    if stream is runtime.timeline.default:
        advice = "Capture a stream from cudaStreamCreate, and launch into that."
        raise CudaError("StreamCaptureUnsupported", "the default stream cannot be captured", advice)
    if capture := capture_at(stream.point):
        reason, advice = "the stream is in {capture} already", "End that capture first."
        raise capture_error(runtime, capture, "IllegalState", reason, advice)
    capture = Capture(
        origin=stream,
        mode=mode,
        thread=threading.get_native_id(),
        stack=host_stack(),
        members={stream: stream.point},
    )
    capture.handle = runtime.new_handle(capture)
    runtime.captures.append(capture)
    stream.point = Point(stream.point.done, graph=capture)


@call("cudaStreamEndCapture")
def end_capture(runtime: Runtime, handle: int, out: int) -> None:
    if out:
        put(out, 0)
    stream = runtime.stream(handle)
    _check_default_stream(runtime, stream)
    capture, latest = capture_at(stream.point), stream.point.latest
    if capture is None:
        advice = "Pair it with a cudaStreamBeginCapture on the same stream."
        raise CudaError("IllegalState", "the stream is not being captured", advice)
    if capture.origin is not stream:
        reason, advice = "this stream only joined {capture}", "End it on the stream that began it."
        raise invalidate(runtime, [capture], "StreamCaptureUnmatched", reason, advice)
    close_capture(runtime, capture)
    if capture.mode != CaptureMode.RELAXED and capture.thread != threading.get_native_id():
        reason = "{capture} belongs to another host thread"
        advice = "End it on that thread, or begin it with cudaStreamCaptureModeRelaxed."
        raise invalidate(runtime, [capture], "StreamCaptureWrongThread", reason, advice)
    if capture.invalidated:
        raise CudaError("StreamCaptureInvalidated")
    awaited = latest.union(*(after for _, after in capture.nodes))
    for number, (work, _) in enumerate(capture.nodes):
        if number not in awaited:
            loose = runtime.scene.launcher(work)
            where = f" on line {loose.line.number}" if loose.line.number else ""
            reason = f"nothing waits for {loose.title}{where}, on another stream of {{capture}}"
            advice = (
                "Before the capture ends, record an event on that stream and make this one wait "
                "for it with cudaStreamWaitEvent."
            )
            raise invalidate(runtime, [capture], "StreamCaptureUnjoined", reason, advice)
    if out:
        put(out, capture.handle)


@call("cudaStreamIsCapturing")
def capture_status(runtime: Runtime, handle: int, out: int) -> None:
    stream = runtime.stream(handle)
    if _blocked_by(runtime, stream):  # This error is the answer to the question, and no fault.
        raise CudaError("StreamCaptureImplicit")
    capture = capture_at(stream.point)
    put_int(out, _NONE if capture is None else _INVALIDATED if capture.invalidated else _ACTIVE)


@call("cudaStreamGetCaptureInfo")
def describe_capture(
    runtime: Runtime,
    handle: int,
    status: int,
    identity: int,
    graph: int,
    nodes: int,
    edges: int,
    count: int,
) -> None:
    # CUDA 12 has no `edges`, so its arguments end one sooner.
    if nodes or edges or (count and find_compiler().version[0] >= 13):
        raise UnsupportedError("the dependencies of a stream that is being captured")
    capture_status(runtime, handle, status)
    capture = capture_at(runtime.stream(handle).point)
    for out in (identity, graph):
        if out and capture and not capture.invalidated:
            put(out, capture.handle)


@call("cudaThreadExchangeStreamCaptureMode")
def exchange_mode(runtime: Runtime, mode: int) -> None:
    wanted = get_int(mode)
    put_int(mode, runtime.thread.capture_mode)
    runtime.thread.capture_mode = wanted
