"""Replaying captured graphs."""

import ctypes
from dataclasses import dataclass

from academy.simulator.runtime.captures import check_capture_mode, invalidate, uncaptured_stream
from academy.simulator.runtime.state import (
    Capture,
    CudaError,
    Runtime,
    check_flags,
    check_pointer,
    put,
    put_int,
    require,
)
from academy.simulator.runtime.table import call

#: cudaGraphInstantiateFlag…
_AUTO_FREE, _DEVICE_LAUNCH, _NODE_PRIORITY = 1, 4, 8
#: cudaGraphExecUpdate…
_UPDATED, _TOPOLOGY_CHANGED = 0, 2


@dataclass
class Executable:
    graph: Capture
    auto_free: bool
    launched: bool = False


def _graph(runtime: Runtime, handle: int) -> Capture:
    graph = runtime.handles.get(handle)
    if not isinstance(graph, Capture):
        advice = "A capture that fails gives no graph. Check what cudaStreamEndCapture returns."
        raise CudaError("InvalidValue", "that is not a live graph", advice)
    return graph


def _executable(runtime: Runtime, handle: int) -> Executable:
    executable = runtime.handles.get(handle)
    if not isinstance(executable, Executable):
        advice = "Check what cudaGraphInstantiate returns, and destroy it after its last use."
        raise CudaError("InvalidValue", "that is not a live executable graph", advice)
    return executable


@call("cudaGraphGetNodes")
def list_nodes(runtime: Runtime, graph: int, out: int, count: int) -> None:
    nodes = _graph(runtime, graph).nodes
    check_pointer(count)
    if out:
        nodes = nodes[: ctypes.c_uint64.from_address(count).value]
        for i, node in enumerate(nodes):
            put(out + 8 * i, runtime.new_handle(node))
    put(count, len(nodes))


@call("cudaGraphInstantiate cudaGraphInstantiateWithFlags")
def instantiate(runtime: Runtime, out: int, handle: int, flags: int) -> None:
    graph = _graph(runtime, handle)
    check_flags(flags, _AUTO_FREE | _DEVICE_LAUNCH | _NODE_PRIORITY)
    if graph in runtime.captures:
        reason, advice = "{capture} has not ended", "Call cudaStreamEndCapture first."
        raise invalidate(runtime, [graph], "StreamCaptureUnsupported", reason, advice)
    check_capture_mode(runtime)
    if graph.allocations and any(
        isinstance(each, Executable) and each.graph is graph for each in runtime.handles.values()
    ):
        reason = "a graph that allocates memory can have one executable graph at a time"
        raise CudaError("NotSupported", reason, "Destroy the other one first.")
    put(out, runtime.new_handle(Executable(graph, bool(flags & _AUTO_FREE))))


@call("cudaGraphExecUpdate")
def update(runtime: Runtime, handle: int, graph: int, outcome: int) -> None:
    executable, fresh = _executable(runtime, handle), _graph(runtime, graph)
    old, new = ([(work.kind, after) for work, after in g.nodes] for g in (executable.graph, fresh))
    if outcome:
        put_int(outcome, _UPDATED if old == new else _TOPOLOGY_CHANGED)
    if old != new:
        raise CudaError("GraphExecUpdateFailure")
    executable.graph, executable.launched = fresh, False


@call("cudaGraphUpload")
def upload(runtime: Runtime, handle: int, stream: int) -> None:
    _executable(runtime, handle)
    uncaptured_stream(runtime, stream)


@call("cudaGraphLaunch")
def replay(runtime: Runtime, handle: int, stream_handle: int) -> None:
    executable = _executable(runtime, handle)
    advice = "Launch the graph after cudaStreamEndCapture, or capture its kernels again here."
    stream = uncaptured_stream(runtime, stream_handle, advice)
    if executable.launched and not executable.auto_free:
        require(
            all(each.freed_at is not None for each in executable.graph.allocations),
            "memory that the graph allocated in its last launch has not been freed",
            "Call cudaFreeAsync inside the capture, or between launches.",
        )
    executable.launched = True
    runtime.calls["graph_launches"] += 1
    runtime.timeline.replay(stream, executable.graph)


@call("cudaGraphDestroy")
def destroy_graph(runtime: Runtime, handle: int) -> None:
    _graph(runtime, handle)
    del runtime.handles[handle]


@call("cudaGraphExecDestroy")
def destroy_executable(runtime: Runtime, handle: int) -> None:
    _executable(runtime, handle)
    check_capture_mode(runtime)
    del runtime.handles[handle]
