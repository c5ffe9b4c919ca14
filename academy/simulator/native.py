"""The core's C interface. The layouts mirror core/events.hpp, counters.hpp and machine.hpp."""

import ctypes as c
import itertools
import os
from enum import IntEnum
from functools import cache

from academy.simulator.core_build import build_core

U32, U64, I64 = c.c_uint32, c.c_uint64, c.c_int64
UNKNOWN_BLOCK = NO_LIMIT = 2**64 - 1


class EventKind(IntEnum):
    OUT_OF_BOUNDS = 0
    MISALIGNED = 1
    INVALID_POINTER = 2
    RACE = 3
    UNINITIALIZED = 4
    BARRIER_DIVERGENCE = 5
    WARP_MASK = 6
    TIMEOUT = 7
    UNSUPPORTED = 8
    TRAP = 9
    STACK_OVERFLOW = 10
    EXHAUSTED = 11
    SERVICE = 12
    PROGRESS = 13
    HOST_FAULT = 14
    LEFT_LOOP = 15
    OVERFLOW = 16
    PADDING = 17
    ALIAS = 18
    WHICH_ARRAY = 19


class AccessKind(IntEnum):
    READ = 0
    WRITE = 1
    STRONG_READ = 2
    STRONG_WRITE = 3
    ASYNC_WRITE = 4


class Who(c.Structure):
    _fields_ = (("time", U32), ("site", U32), ("thread", U32), ("access", U32), ("block", U64))


class Place(c.Structure):
    _fields_ = (("space", U32), ("id", U32), ("offset", I64), ("width", U32), ("element", U32))


class Event(c.Structure):
    _fields_ = (("kind", U32), ("who", Who), ("other", Who), ("place", Place), ("values", U64 * 4))


class LaunchPlan(c.Structure):
    _fields_ = (
        ("function", U32),
        ("grid", U32 * 3),
        ("block", U32 * 3),
        ("resident_blocks", U32),
        ("line_count", U32),
        ("shared_count", U32),
        ("parameter_bytes", U32),
        ("dynamic_shared_bytes", U64),
        ("total_shared_bytes", U64),
        ("grid_workspace", U64),
        ("trace_block", U64),
        ("instruction_limit", U64),
        ("effort_limit", U64),
        ("first_block", U64),
        ("stride", U64),
        ("backwards", U32),
        ("interleaved", U32),
        ("shared", c.POINTER(U64)),
        ("parameters", c.c_char_p),
    )


class ArrayUse(c.Structure):
    _fields_ = (("space", U64), ("id", U64), ("element", U64), ("bytes", U64 * 10))


class Request(c.Structure):
    _fields_ = (
        *((name, I64) for name in ("site", "warp", "phase", "space", "id", "store", "width")),
        ("cost", I64),
        ("start_bank", I64),
        ("offsets", I64 * 32),
    )


class LaunchResult(c.Structure):
    _fields_ = (
        *((name, U64) for name in ("executed", "effort", "blocks_done", "sampled")),
        *((name, U64) for name in ("array_count", "request_count", "store_count")),
        ("counters", c.POINTER(U64)),
        ("arrays", c.POINTER(ArrayUse)),
        ("trace", c.POINTER(Request)),
        ("stores", c.POINTER(U64)),
    )


EventHandler = c.CFUNCTYPE(U64, c.POINTER(Event))
CallHandler = c.CFUNCTYPE(U64, c.c_char_p, c.POINTER(U64))

_SIGNATURES = {
    "sim_open": (None, EventHandler, c.c_bool),
    "sim_close": (None,),
    "sim_operation_name": (c.c_char_p, U32),
    "sim_define": (None, U32, c.c_char_p),
    "sim_describe_site": (None, U32, c.POINTER(U32)),
    "sim_begin": (U32, c.POINTER(U32), U32),
    "sim_now": (U32,),
    "sim_launch": (None, c.POINTER(LaunchPlan), c.POINTER(LaunchResult)),
    "sim_stop": (None,),
    "sim_peek": (U64, U64, U32),
    "sim_allocate": (c.c_bool, U64, U64, U32, U32, U32),
    "sim_set_rows": (None, U64, U64, U64),
    "sim_reached": (U64, U64),
    "sim_free": (None, U64),
    "sim_initialize": (None, U64, c.c_char_p),
    "sim_copy": (None, c.c_void_p, c.c_void_p, U64, U32),
    "sim_fill": (None, U64, c.c_uint8, U64, U32),
    "sim_check_whole": (None, U64, c.c_bool),
    "sim_guard_host_memory": (None,),
    "sim_catch_host_faults": (None,),
    "sim_heap_block_size": (U64, U64),
    "sim_set_runtime": (None, c.c_void_p),
    "sim_host_stack": (c.c_int, c.POINTER(U64)),
}


@cache
def core() -> c.CDLL:
    # Global, so that the stand-in runtime inside each build finds it.
    library = c.CDLL(str(build_core()), c.RTLD_GLOBAL)
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


@cache
def operations() -> dict[str, int]:
    """The index of each operation in the core's table."""
    names = itertools.takewhile(bool, map(core().sim_operation_name, itertools.count()))
    return {name.decode(): index for index, name in enumerate(names)}


def host_stack() -> tuple[int, ...]:
    addresses = (U64 * 48)()
    return tuple(addresses[: core().sim_host_stack(addresses)])


@cache
def libc() -> c.CDLL:
    return c.CDLL(None)


def write_stream(name: str, data: bytes) -> None:
    """Writes to C's `stdout` or `stderr`, in order with what the program itself prints."""
    libc().fwrite(data, c.c_size_t(1), c.c_size_t(len(data)), c.c_void_p.in_dll(libc(), name))


class _AddressInfo(c.Structure):
    _fields_ = (("file", c.c_char_p), ("start", U64), ("symbol", c.c_char_p), ("address", U64))


def library_of(address: int) -> tuple[str, int]:
    """The loaded file that holds an address, and where that file starts."""
    info = _AddressInfo()
    libc().dladdr(U64(address), c.byref(info))
    return os.fsdecode(info.file or b""), info.start
