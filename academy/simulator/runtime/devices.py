"""The device, its properties and its errors."""

from functools import cache

from academy.simulator import card
from academy.simulator.allocations import Kind
from academy.simulator.program import Module
from academy.simulator.runtime.state import CudaError, Runtime, put, put_int
from academy.simulator.runtime.table import Int32, call
from academy.simulator.toolkit import enumerators, error_text
from academy.toolchain import find_compiler


def check_device(device: int) -> None:
    if device != 0:
        advice = "Ask cudaGetDeviceCount how many there are. The simulator has one."
        raise CudaError("InvalidDevice", f"there is no device {device}", advice)


@call("cudaGetDeviceCount", survives_fault=True)
def count_devices(runtime: Runtime, out: int) -> None:
    put_int(out, 1)


@call("cudaGetDevice cudaGetDeviceFlags cudaDeviceGetCacheConfig", survives_fault=True)
def current_device(runtime: Runtime, out: int) -> None:
    put_int(out, 0)


@call("cudaSetDevice cudaInitDevice")
def set_device(runtime: Runtime, device: Int32) -> None:
    check_device(device)


@call("cudaGetDeviceProperties")
def describe_device(runtime: Runtime, out: int, device: Int32) -> None:
    """The stand-in has filled the struct in."""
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


@call("cudaSetDeviceFlags cudaDeviceSetCacheConfig cudaDeviceSetSharedMemConfig")
@call("cudaProfilerStart cudaProfilerStop cudaCtxResetPersistingL2Cache")
def preference(runtime: Runtime) -> None:
    """These change speed alone."""


@call("cudaDeviceSetLimit")
def set_limit(runtime: Runtime, limit: Int32, value: int) -> None:
    runtime.device_limits[limit] = value


@call("cudaDeviceGetLimit")
def get_limit(runtime: Runtime, out: int, limit: Int32) -> None:
    put(out, runtime.device_limits.get(limit, 0))


@call("cudaDeviceSynchronize")
def synchronize(runtime: Runtime) -> None:
    runtime.synchronize()


@call("cudaDeviceReset", survives_fault=True)
def reset(runtime: Runtime) -> None:
    runtime.fault, runtime.fault_seen = None, False
    runtime.synchronize()
    for allocation in runtime.allocations.live():
        if allocation.stack or allocation.kind is Kind.HEAP:
            runtime.allocations.free(allocation)
    for module in runtime.handles.values():
        if isinstance(module, Module):
            module.reset_variables()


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
