"""The worker's side: answers its parent's requests, on a socket that `printf` cannot reach."""

import ctypes
import functools
import os
import resource
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from academy.backends.channel import Channel, Message
from academy.backends.device import CallError, bind, call_entry, uploaded
from academy.errors import AcademyError
from academy.problems import find_problem
from academy.problems.base import Arguments, Case, KernelProblem

_LIBC = ctypes.CDLL(None)
_PR_SET_PDEATHSIG = 1
_LINE_BUFFERED = 1


class _Unopened:
    def run_program(self, path: str, arguments: list[str]) -> NoReturn:
        """A program for a real card needs nothing from us but to be watched."""
        os.execv(path, [path, *arguments])


class _OnSimulator:
    def __init__(
        self, channel: Channel, user_files: list[str], seconds: float | None, trace_block: Any
    ) -> None:
        from academy.backends.sim import SimDevice
        from academy.simulator import Limits, Simulator

        self._channel = channel
        self._forward_launches = False
        self._simulator = Simulator(
            limits=Limits(seconds=seconds),
            trace_block=tuple(trace_block) if isinstance(trace_block, list) else trace_block,
            user_files=[Path(file) for file in user_files],
            on_finding=lambda finding: self._tell({"finding": finding.to_json()}),
            on_launch=self._on_launch,
            on_progress=lambda *progress: self._tell({"progress": progress}),
        ).__enter__()
        self._simulator.catch_host_faults()
        self._simulator.watch_preparation(self._preparing)
        self._device = SimDevice(self._simulator)
        self._load = functools.cache(self._device.load)

    def limit(self, instructions: int, backwards: bool = False) -> None:
        limits = self._simulator.limits
        self._simulator.limits = replace(limits, instructions=instructions, backwards=backwards)

    def call(self, path: str, arguments: Arguments) -> Message:
        arrays = call_entry(self._device, self._load(Path(path)), arguments)
        report = self._simulator.take_report().to_json()
        return {"arrays": arrays, "report": report, "stream": self._device.stream}

    def run_program(self, path: str, arguments: list[str]) -> NoReturn:
        self._forward_launches = True
        status = self._simulator.run_main(Path(path), [Path(path).stem, *arguments])
        self._tell({"operations": [vars(each) for each in self._simulator.take_operations()]})
        # As after any `main`: destructors of statics run, and may still call the runtime.
        _LIBC.exit(status)
        raise AssertionError

    @contextmanager
    def _preparing(self) -> Iterator[None]:
        self._channel.send({"preparing": True})
        try:
            yield
        finally:
            self._channel.send({"preparing": False})

    def _on_launch(self, launch: Any) -> None:
        # A call's launches go with its report, so an endless loop of them is no sign of life.
        if self._forward_launches:
            self._tell({"launch": launch.to_json()})

    def _tell(self, event: Message) -> None:
        _LIBC.fflush(None)
        self._channel.send(event)


class _OnGpu:
    def __init__(self) -> None:
        from academy.backends.gpu import FencedDevice, GpuDevice

        self._device, self._fenced = GpuDevice(), FencedDevice()

    def free_bytes(self) -> int:
        return self._device.free_bytes()

    def call(self, path: str, arguments: Arguments, fenced: bool = False) -> Message:
        from academy.backends.gpu import card_turn

        device = self._fenced if fenced else self._device
        with card_turn(alone=False):
            return {"arrays": call_entry(device, device.load(Path(path)), arguments)}

    def launched_symbols(self, path: str, arguments: Arguments) -> list[str] | None:
        from academy.backends.capture import launched_symbols

        with uploaded(self._device, arguments) as placed:
            call = bind(self._device.load(Path(path)), placed, self._device.stream)
            return launched_symbols(self._device, call)

    def time(
        self, problem: str, case: Message, arguments: Arguments, contenders: list[str | None]
    ) -> Message:
        from academy.backends.timing import time_contenders

        found = find_problem(problem)
        assert isinstance(found, KernelProblem)
        paths = [Path(path) if path else None for path in contenders]
        samples, outputs = time_contenders(self._device, found, Case(**case), arguments, paths)
        return {"samples": samples, "outputs": outputs}


def serve(channel: Channel) -> None:
    session: object = _Unopened()
    openers: dict[str, Any] = {
        "open_simulator": functools.partial(_OnSimulator, channel),
        "open_gpu": _OnGpu,
    }
    while True:
        try:
            message = channel.receive()
        except EOFError:
            return
        name, parameters = message["request"], message["parameters"]
        try:
            if name in openers:
                session = openers[name](**parameters)
                reply: Message = {"result": None}
            else:
                reply = {"result": getattr(session, name)(**parameters)}
        except CallError as error:
            reply = {"call_error": str(error)}
        except AcademyError as error:
            reply = {"error": str(error)}
        except Exception as error:
            # Users' code cannot raise these. Dying of one would count against it.
            reply = {"error": f"The worker could not do `{name}`: {type(error).__name__}: {error}"}
        _LIBC.fflush(None)
        channel.send(reply)


def main() -> None:
    descriptor, parent = map(int, sys.argv[1:])
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        return
    # Python's handlers would never get their turn inside native code.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # What a program printed before it crashed is its author's best clue.
    _LIBC.setvbuf(ctypes.c_void_p.in_dll(_LIBC, "stdout"), None, _LINE_BUFFERED, ctypes.c_size_t(0))
    os.set_inheritable(descriptor, False)
    serve(Channel(socket.socket(fileno=descriptor)))


if __name__ == "__main__":
    main()
