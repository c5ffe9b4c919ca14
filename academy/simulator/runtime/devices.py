"""The device, its properties and its errors."""

from functools import cache

from academy.simulator import card
from academy.simulator.allocations import Kind
from academy.simulator.diagnosis.scene import make_finding
from academy.simulator.program import Module
from academy.simulator.runtime.captures import (
    NOTHING_TO_WAIT_FOR,
    check_capture_mode,
    close_capture,
    invalidate,
)
from academy.simulator.runtime.state import (
    Capture,
    CudaError,
    Runtime,
    Settings,
    check_enumerator,
    check_flags,
    check_pointer,
    put,
    put_int,
    require,
)
from academy.simulator.runtime.table import Int32, call
from academy.simulator.toolkit import enumerators, error_text
from academy.toolchain import find_compiler

#: Of the device's flags: all of them, those that choose how the host waits, and cudaDeviceMapHost.
_DEVICE_FLAGS, _SCHEDULE_FLAGS, _MAP_HOST = 0xFF, 0x7, 0x8
_GREATEST_LIMITS = {
    "cudaLimitStackSize": card.STACK_BYTES,
    "cudaLimitMaxL2FetchGranularity": 128,
    "cudaLimitPersistingL2CacheSize": card.PERSISTING_L2_BYTES,
}


def check_device(device: int, error: str = "InvalidDevice") -> None:
    if device != 0:
        advice = "Ask cudaGetDeviceCount how many there are. The simulator has one."
        raise CudaError(error, f"there is no device {device}", advice)


@call("cudaGetDeviceCount", survives_fault=True)
def count_devices(runtime: Runtime, out: int) -> None:
    put_int(out, 1)


@call("cudaGetDevice", survives_fault=True)
def current_device(runtime: Runtime, out: int) -> None:
    put_int(out, 0)


@call("cudaSetDevice cudaInitDevice")
def set_device(runtime: Runtime, device: Int32) -> None:
    check_device(device)


@call("cudaGetDeviceProperties")
def describe_device(runtime: Runtime, out: int, device: Int32) -> None:
    """The stand-in has filled the struct in."""
    check_pointer(out)
    check_device(device)


@cache
def _attributes() -> dict[int, int]:
    known = {number: 0 for name, number in enumerators().items() if name.startswith("cudaDevAttr")}
    return known | {
        enumerators()[f"cudaDevAttr{name}"]: value for _, name, value in card.PROPERTIES if name
    }


@call("cudaDeviceGetAttribute", survives_fault=True)
def device_attribute(runtime: Runtime, out: int, attribute: Int32, device: Int32) -> None:
    check_device(device)
    if attribute not in _attributes():
        raise CudaError("InvalidValue", f"there is no attribute {attribute}")
    put_int(out, _attributes()[attribute])


@call("cudaDeviceCanAccessPeer")
def can_access_peer(runtime: Runtime, out: int, device: Int32, peer: Int32) -> None:
    check_device(device or peer)
    put_int(out, 0)


@call("cudaRuntimeGetVersion cudaDriverGetVersion", survives_fault=True)
def version(runtime: Runtime, out: int) -> None:
    major, minor, _ = find_compiler().version
    put_int(out, 1000 * major + 10 * minor)


@call("cudaDeviceSetSharedMemConfig")
@call("cudaProfilerStart cudaProfilerStop cudaCtxResetPersistingL2Cache")
def preference(runtime: Runtime) -> None:
    """These change speed alone."""


@call("cudaSetDeviceFlags")
def set_flags(runtime: Runtime, flags: Int32) -> None:
    check_flags(flags, _DEVICE_FLAGS)
    one_schedule = (flags & _SCHEDULE_FLAGS).bit_count() <= 1
    require(one_schedule, "it has several cudaDeviceSchedule flags", "Choose one.")
    runtime.settings.flags = flags | _MAP_HOST


@call("cudaGetDeviceFlags", survives_fault=True)
def get_flags(runtime: Runtime, out: int) -> None:
    put_int(out, runtime.settings.flags)


@call("cudaDeviceSetCacheConfig")
def set_cache_config(runtime: Runtime, config: Int32) -> None:
    check_capture_mode(runtime)
    check_enumerator(config, "cudaFuncCachePrefer")
    runtime.settings.cache_config = config


@call("cudaDeviceGetCacheConfig", survives_fault=True)
def get_cache_config(runtime: Runtime, out: int) -> None:
    put_int(out, runtime.settings.cache_config)


@call("cudaDeviceSetLimit")
def set_limit(runtime: Runtime, limit: Int32, value: int) -> None:
    check_capture_mode(runtime)
    check_enumerator(limit, "cudaLimit")
    for name, greatest in _GREATEST_LIMITS.items():
        if limit == enumerators()[name]:
            require(value <= greatest, f"an A100 allows {name} to be {greatest:,} at most")
    runtime.settings.limits[limit] = value


@call("cudaDeviceGetLimit")
def get_limit(runtime: Runtime, out: int, limit: Int32) -> None:
    check_enumerator(limit, "cudaLimit")
    put(out, runtime.settings.limits[limit])


@call("cudaDeviceSynchronize")
def synchronize(runtime: Runtime) -> None:
    if captures := runtime.captures:
        reason = "it is not allowed during {capture}"
        raise invalidate(runtime, captures, "StreamCaptureUnsupported", reason, NOTHING_TO_WAIT_FOR)
    runtime.synchronize()


@call("cudaDeviceReset", survives_fault=True)
def reset(runtime: Runtime) -> None:
    # Only what the simulator's caller uploads has a shape.
    if any(each.shape and each.kind is Kind.DEVICE for each in runtime.allocations.live()):
        message = "`cudaDeviceReset` destroys the arrays and the stream that the caller passed."
        advice = "Remove it. Free your own memory with cudaFree."
        site = runtime.scene.host().site("makes the call here")
        runtime.ledger.add(make_finding("api-misuse", message, advice, site))
        return
    runtime.fault, runtime.fault_seen, runtime.settings = None, False, Settings()
    for capture in list(runtime.captures):
        close_capture(runtime, capture)
    runtime.synchronize()
    for allocation in runtime.allocations.live():
        if allocation.stack or allocation.kind is Kind.HEAP:
            runtime.allocations.free(allocation)
    runtime.heap_bytes = 0
    # Streams, events, executable graphs and memory pools end with the device's context.
    for handle, target in list(runtime.handles.items()):
        if isinstance(target, Module):
            target.reset_variables()
        elif not isinstance(target, Capture):
            del runtime.handles[handle]


@call("cudaPeekAtLastError", survives_fault=True)
def peek_at_error(runtime: Runtime) -> int:
    return (
        enumerators()[f"cudaError{runtime.fault}"]
        if runtime.fault_seen
        else runtime.thread.last_error
    )


@call("cudaGetLastError", survives_fault=True)
def take_error(runtime: Runtime) -> int:
    error, runtime.thread.last_error = peek_at_error(runtime), 0
    return error


@call("cudaGetErrorName", survives_fault=True)
def error_name(runtime: Runtime, code: Int32) -> int:
    return error_text("cudaGetErrorName", code)


@call("cudaGetErrorString", survives_fault=True)
def error_string(runtime: Runtime, code: Int32) -> int:
    return error_text("cudaGetErrorString", code)
