"""The table of simulated runtime calls, and the way from a program's call into it."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, TypeVar

from academy.simulator.diagnosis.control import unsupported
from academy.simulator.diagnosis.scene import make_finding
from academy.simulator.ptx.syntax import UnsupportedError
from academy.simulator.runtime.state import CudaError, Runtime
from academy.simulator.toolkit import enumerators
from academy.toolchain import find_compiler

#: An argument that is a C `int`, whose register's upper half holds garbage.
Int32 = Annotated[int, 32]
Handler = TypeVar("Handler", bound=Callable[..., int | None])


@dataclass(frozen=True)
class Call:
    handler: Callable[..., int | None]
    #: For each argument, whether it is an `Int32`.
    narrow: tuple[bool, ...]
    #: Whether it still works once a kernel has died.
    survives_fault: bool


CALLS: dict[str, Call] = {}
#: Where CUDA 12 passes these a device's number, in place of a cudaMemLocation and flags.
_DEVICE_NUMBER_AT = {b"cudaMemPrefetchAsync": 2, b"cudaMemAdvise": 3}


def call(names: str, *, survives_fault: bool = False) -> Callable[[Handler], Handler]:
    """A handler takes the runtime and then the C arguments. Returning None means success."""

    def enter(handler: Handler) -> Handler:
        parameters = list(inspect.signature(handler).parameters.values())[1:]
        narrow = tuple(
            each.annotation == Int32 for each in parameters if each.default is each.empty
        )
        for name in names.split():
            CALLS[name] = Call(handler, narrow, survives_fault or name.startswith("__"))
        return handler

    return enter


def dispatch(runtime: Runtime, symbol: bytes, raw: Sequence[int]) -> int:
    name = _plain_name(symbol)
    if symbol in _DEVICE_NUMBER_AT and find_compiler().version[0] < 13:
        raw = _with_location(raw, _DEVICE_NUMBER_AT[symbol])
    with runtime.lock:
        thread = runtime.thread
        try:
            result = _handle(runtime, name, raw)
        except CudaError as error:
            result = thread.last_error = enumerators()[error.name]
            if error.reason:
                _report(runtime, name, error)
        except UnsupportedError as error:
            runtime.halt(unsupported(str(error), runtime.scene.host().site("needs it here")))
            result = enumerators()["cudaErrorNotSupported"]
        runtime.ledger.settle()
        if runtime.halted and runtime.on_halt:
            runtime.on_halt()
        if runtime.allocations.host_visible:
            # What one host thread has waited for says nothing about another.
            runtime.timeline.guard_host(watch=len(runtime.threads) == 1)
        return result


@cache
def _plain_name(symbol: bytes) -> str:
    return re.sub(r"_(v2|ptsz|ptds)", "", symbol.decode())


def _with_location(raw: Sequence[int], at: int) -> list[int]:
    device = raw[at] % 2**32
    on_host = device == 2**32 - 1  # cudaCpuDeviceId
    kind = enumerators()["cudaMemLocationTypeHost" if on_host else "cudaMemLocationTypeDevice"]
    return [*raw[:at], device << 32 | kind, 0, raw[at + 1]]


def _handle(runtime: Runtime, name: str, raw: Sequence[int]) -> int:
    entry = CALLS.get(name)
    if entry is None:
        raise UnsupportedError(f"the runtime call `{name}`")
    if runtime.fault and runtime.fault_seen and not entry.survives_fault:
        raise CudaError(runtime.fault)
    arguments = (
        (raw[i] + 2**31) % 2**32 - 2**31 if narrow else raw[i]
        for i, narrow in enumerate(entry.narrow)
    )
    return entry.handler(runtime, *arguments) or 0


def _report(runtime: Runtime, name: str, error: CudaError) -> None:
    subject = (
        "the launch" if error.kind == "invalid-launch" or "LaunchKernel" in name else f"`{name}`"
    )
    message = f"{subject} fails with {error.name}: {error.reason}."
    site = runtime.scene.host().site("makes the call here")
    related = [error.related] if error.related else []
    runtime.ledger.add(make_finding(error.kind, message, error.advice, site, *related))
