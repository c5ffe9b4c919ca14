"""Timing calls on a GPU against one another."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cupy import cuda

from academy.backends.device import bind, uploaded
from academy.backends.gpu import GpuDevice, card_turn, runtime
from academy.problems.base import Arguments, Array, BaselineCall, Case, KernelProblem, buffers

_FEWEST_ROUNDS, _MOST_ROUNDS, _ENOUGH_SECONDS = 5, 41, 0.5
#: More than the host needs to notice that the device is idle and to record another event.
_WAKE_UP_SECONDS = 100e-6


def time_contenders(
    device: GpuDevice,
    problem: KernelProblem,
    case: Case,
    arguments: Arguments,
    contenders: Sequence[Path | None],
) -> tuple[list[list[float]], list[dict[str, Array]]]:
    """Each contender's seconds in every round, and the outputs of its last timed run.

    A contender is a build, or None for the problem's baseline. They take turns, so that a card
    that heats up slows them alike. Each run starts from the same arrays and a cold L2.
    """
    written = {name: b for name, b in buffers(arguments).items() if b.role != "in"}
    l2_bytes = runtime.deviceGetAttribute(runtime.cudaDevAttrL2CacheSize, runtime.getDevice())
    with ExitStack() as stack:
        stack.enter_context(device.cupy_stream)
        placed = stack.enter_context(uploaded(device, arguments))
        pristine = stack.enter_context(uploaded(device, written))
        evictor = stack.enter_context(_scratch(device, 4 * l2_bytes))

        def baseline() -> BaselineCall:
            if library_call := problem.baseline(case, placed):
                return library_call
            size = problem.traffic(case) // 2
            source, target = (stack.enter_context(_scratch(device, size)) for _ in range(2))
            return lambda: _copy(device, target, source, size)

        def run(call: BaselineCall) -> tuple[float, Mapping[str, int]]:
            for name, buffer in written.items():
                _copy(device, int(placed[name]), int(pristine[name]), buffer.data.nbytes)
            # This also keeps the card busy while the host prepares the launch.
            runtime.memsetAsync(evictor, 0, 4 * l2_bytes, device.stream)
            return _seconds(device, call)

        calls = [
            bind(device.load(path), placed, device.stream) if path else baseline()
            for path in contenders
        ]
        for call in calls:
            run(call)
        # Not before: a library's first call may spend seconds loading and choosing kernels.
        stack.enter_context(card_turn())
        rounds: list[list[float]] = []
        deadline = time.monotonic() + _ENOUGH_SECONDS
        while len(rounds) + 1 < (_MOST_ROUNDS if time.monotonic() < deadline else _FEWEST_ROUNDS):
            rounds.append([run(call)[0] for call in calls])
        samples, outputs = [], []
        for position, call in enumerate(calls):
            last, own = run(call)
            samples.append([*(seconds[position] for seconds in rounds), last])
            at = {**placed, **own}
            outputs.append({n: device.download(int(at[n]), b.data) for n, b in written.items()})
        return samples, outputs


def _seconds(device: GpuDevice, call: BaselineCall) -> tuple[float, Mapping[str, int]]:
    """Also where the call left outputs of its own."""
    start, stream_done, device_done = cuda.Event(), cuda.Event(), cuda.Event()
    start.record()
    own = call() or {}
    stream_done.record()
    device.synchronize()
    device_done.record()
    device_done.synchronize()
    on_stream = float(cuda.get_elapsed_time(start, stream_done)) / 1e3
    on_device = float(cuda.get_elapsed_time(start, device_done)) / 1e3
    # The first is exact; the second also counts work that was left on other streams.
    return max(on_stream, on_device - _WAKE_UP_SECONDS), own


def _copy(device: GpuDevice, target: int, source: int, size: int) -> None:
    runtime.memcpyAsync(target, source, size, runtime.memcpyDefault, device.stream)


@contextmanager
def _scratch(device: GpuDevice, size: int) -> Iterator[int]:
    address = int(runtime.malloc(size))
    try:
        yield address
    finally:
        device.free(address)
