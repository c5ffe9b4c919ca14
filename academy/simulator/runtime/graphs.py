"""Capturing streams into graphs, and replaying them."""

import ctypes
from dataclasses import dataclass

from academy.simulator.runtime.state import CudaError, Runtime, put, put_int
from academy.simulator.runtime.table import call
from academy.simulator.timeline import Graph, Point, Stream


@dataclass(eq=False, kw_only=True)
class Capture(Graph):
    #: The stream that began it, and where each stream stood then.
    origin: Stream
    before: dict[Stream, Point]


@dataclass
class Executable:
    graph: Graph


def _streams(runtime: Runtime) -> list[Stream]:
    return [each for each in runtime.handles.values() if isinstance(each, Stream)]


@call("cudaStreamBeginCapture")
def begin_capture(runtime: Runtime, handle: int) -> None:
    stream = runtime.stream(handle)
    if stream is runtime.timeline.default:
        advice = "Capture a stream from cudaStreamCreate, and launch into that."
        raise CudaError("StreamCaptureUnsupported", "the default stream cannot be captured", advice)
    if stream.point.graph:
        raise CudaError("IllegalState", "the stream is being captured already")
    capture = Capture(origin=stream, before={each: each.point for each in _streams(runtime)})
    stream.point = Point(stream.point.done, graph=capture)


@call("cudaStreamEndCapture")
def end_capture(runtime: Runtime, handle: int, out: int) -> None:
    stream = runtime.stream(handle)
    capture, awaited = stream.point.graph, set(stream.point.latest)
    if not isinstance(capture, Capture) or capture.origin is not stream:
        raise CudaError("IllegalState", "no capture began on this stream")
    for each in _streams(runtime):
        if each.point.graph is capture:
            each.point = capture.before.get(each, Point())
    awaited = awaited.union(*(after for _, after in capture.nodes))
    if len(awaited) < len(capture.nodes):
        advice = "Make this stream wait for an event from each stream that joined the capture."
        raise CudaError("StreamCaptureUnjoined", "another stream's work was never joined", advice)
    put(out, runtime.new_handle(capture))


@call("cudaStreamIsCapturing")
def is_capturing(runtime: Runtime, handle: int, out: int) -> None:
    put_int(out, runtime.stream(handle).point.graph is not None)


@call("cudaGraphGetNodes")
def list_nodes(runtime: Runtime, graph: int, out: int, count: int) -> None:
    nodes = runtime.lookup(graph, Graph).nodes
    if out:
        nodes = nodes[: ctypes.c_uint64.from_address(count).value]
        for i, node in enumerate(nodes):
            put(out + 8 * i, runtime.new_handle(node))
    put(count, len(nodes))


@call("cudaGraphInstantiate cudaGraphInstantiateWithFlags")
def instantiate(runtime: Runtime, out: int, graph: int) -> None:
    put(out, runtime.new_handle(Executable(runtime.lookup(graph, Graph))))


@call("cudaGraphExecUpdate")
def update(runtime: Runtime, handle: int, graph: int, outcome: int) -> None:
    executable, fresh = runtime.lookup(handle, Executable), runtime.lookup(graph, Graph)
    old, new = ([(work.kind, after) for work, after in g.nodes] for g in (executable.graph, fresh))
    put_int(outcome, 0 if old == new else 2)  # cudaGraphExecUpdateErrorTopologyChanged
    if old != new:
        raise CudaError("GraphExecUpdateFailure")
    executable.graph = fresh


@call("cudaGraphUpload")
def upload(runtime: Runtime, handle: int) -> None:
    runtime.lookup(handle, Executable)


@call("cudaGraphLaunch")
def replay(runtime: Runtime, handle: int, stream: int) -> None:
    runtime.calls["graph_launches"] += 1
    runtime.timeline.replay(runtime.stream(stream), runtime.lookup(handle, Executable).graph)


@call("cudaGraphDestroy")
def destroy_graph(runtime: Runtime, handle: int) -> None:
    runtime.lookup(handle, Graph)
    del runtime.handles[handle]


@call("cudaGraphExecDestroy")
def destroy_executable(runtime: Runtime, handle: int) -> None:
    runtime.lookup(handle, Executable)
    del runtime.handles[handle]
