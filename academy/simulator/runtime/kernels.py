"""Registering kernels, asking about them, and launching them as a card would allow."""

import ctypes
import functools
import math
import struct
from pathlib import Path

from academy.simulator import card
from academy.simulator.diagnosis.scene import make_finding
from academy.simulator.native import host_stack, library_of
from academy.simulator.program import Kernel, Module
from academy.simulator.ptx.syntax import UnsupportedError
from academy.simulator.records import Dim3
from academy.simulator.runtime.captures import capturable_stream, invalidating
from academy.simulator.runtime.execution import execute
from academy.simulator.runtime.state import (
    CudaError,
    Runtime,
    check_enumerator,
    check_pointer,
    put,
    put_int,
    require,
)
from academy.simulator.runtime.table import Int32, call
from academy.simulator.timeline import Work
from academy.simulator.toolkit import enumerators
from academy.toolchain import ptx_modules

_PTX_ENTRY, _MAX_DYNAMIC_SHARED, _COOPERATIVE = 1, 8, 2
_LAUNCH_ATTRIBUTE_BYTES = 72
#: With 255 registers at most, a block this small always fits.
_ALWAYS_FITS = 256


def _unpack(layout: str, address: int) -> tuple[int, ...]:
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def _text(address: int) -> str:
    return ctypes.string_at(address).decode("latin-1")


@call("__cudaRegisterFatBinary")
def register_module(runtime: Runtime, wrapper: int) -> int:
    (start,) = _unpack("8xQ", wrapper)
    entry = start + _unpack("6xH", start)[0]
    kind, header_size = _unpack("H2xI", entry)
    ptx = ""
    if kind == _PTX_ENTRY:
        ptx = _text(entry + header_size)
        if ".version" not in ptx:  # debug_build.py has put other code at the end of the file.
            ptx = ptx_modules(Path(library_of(wrapper)[0]))[-1]
    return runtime.new_handle(Module(runtime.program, ptx))


@call("__cudaRegisterFunction")
def register_kernel(runtime: Runtime, module: int, stub: int, symbol: int) -> None:
    runtime.kernels[stub] = Kernel(runtime.lookup(module, Module), _text(symbol))


@call("__cudaRegisterVar")
def register_variable(runtime: Runtime, module: int, shadow: int, symbol: int) -> None:
    runtime.variables[shadow] = runtime.lookup(module, Module), _text(symbol)


@call("__cudaRegisterManagedVar")
def register_managed(runtime: Runtime, module: int, out: int, symbol: int) -> None:
    put(out, runtime.lookup(module, Module).variable(_text(symbol)).address)


@call("__cudaRegisterFatBinaryEnd __cudaInitModule")
def module_ready(runtime: Runtime) -> int:
    return 1


@call("__cudaUnregisterFatBinary")
def end_program(runtime: Runtime) -> None:
    if runtime.unflushed:
        work = runtime.unflushed[0][0]
        runtime.unflushed.clear()
        message = "the program ends without waiting for a kernel, so what that printed is lost."
        advice = "Call cudaDeviceSynchronize() before returning from main."
        site = runtime.scene.launcher(work).site("prints, but nothing waits for it")
        runtime.ledger.add(make_finding("api-misuse", message, advice, site, warning=True))


@call("__cudaGetKernel cudaGetKernel")
def kernel_handle(runtime: Runtime, out: int, stub: int) -> None:
    put(out, stub)


# A dim3 arrives in two registers: x and y, then z.
@call("__cudaPushCallConfiguration")
def push(
    runtime: Runtime, grid: int, grid_z: int, block: int, block_z: int, shared: int, stream: int
) -> None:
    runtime.thread.configurations.append((grid, grid_z, block, block_z, shared, stream))


@call("__cudaPopCallConfiguration")
def pop(runtime: Runtime, grid: int, block: int, shared: int, stream: int) -> None:
    if not runtime.thread.configurations:
        raise CudaError(
            "MissingConfiguration", "a kernel was called without <<<…>>>", kind="invalid-launch"
        )
    saved = runtime.thread.configurations.pop()
    for address, xy, z in ((grid, *saved[:2]), (block, *saved[2:4])):
        put(address, xy)
        put_int(address + 8, z)
    put(shared, saved[4])
    put(stream, saved[5])


def _dim3(xy: int, z: int) -> Dim3:
    return xy % 2**32, xy >> 32, z % 2**32


def _kernel(runtime: Runtime, stub: int) -> Kernel:
    if stub not in runtime.kernels:
        name = "InvalidResourceHandle" if stub else "InvalidDeviceFunction"
        raise CudaError(name, "that is not a `__global__` function")
    return runtime.kernels[stub]


def _dynamic_limit(kernel: Kernel) -> int:
    asked = kernel.dynamic_shared_limit
    return card.SHARED_DEFAULT - kernel.static_shared_bytes if asked is None else asked


def _refuse(reason: str, advice: str, name: str = "InvalidValue") -> CudaError:
    return CudaError(name, reason, advice, "invalid-launch")


def _check_shape(kernel: Kernel, grid: Dim3, block: Dim3, shared: int) -> None:
    threads = math.prod(block)
    if 0 in (*grid, *block):
        advice = (
            "Round the number of blocks up, `(n + threads - 1) / threads`, and skip empty work."
        )
        raise _refuse("the grid has 0 blocks" if 0 in grid else "a block has 0 threads", advice)
    if threads > card.THREADS_PER_BLOCK:
        reason = (
            f"a block of {block} is {threads:,} threads, and an A100 allows "
            f"{card.THREADS_PER_BLOCK:,}"
        )
        raise _refuse(
            reason, "Use smaller blocks and more of them. The grid comes first in <<<…>>>."
        )
    for noun, shape, limits in (
        ("grid", grid, card.GRID_LIMITS),
        ("block", block, card.BLOCK_LIMITS),
    ):
        if any(size > limit for size, limit in zip(shape, limits, strict=True)):
            reason = f"the {noun} is {shape}, and an A100 allows {limits}"
            raise _refuse(reason, "Put the long dimension in x, or loop over it in the kernel.")
    if kernel.launch_bound and threads > kernel.launch_bound:
        reason = (
            f"the block has {threads} threads, but the kernel's __launch_bounds__ is "
            f"{kernel.launch_bound}"
        )
        raise _refuse(reason, "Make the two agree.")
    if kernel.static_shared_bytes > card.SHARED_DEFAULT or shared > _dynamic_limit(kernel):
        total, allowed = (
            kernel.static_shared_bytes + shared,
            kernel.static_shared_bytes + _dynamic_limit(kernel),
        )
        advice = (
            f"Past {card.SHARED_DEFAULT:,} bytes, shared memory must be dynamic and allowed with "
            "cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes); "
            f"an A100 has {card.SHARED_OPT_IN:,} for a block."
        )
        raise _refuse(
            f"it needs {total:,} bytes of shared memory, and may have {allowed:,}", advice
        )
    # A -G build's register count says nothing about the build that would be run.
    if threads > _ALWAYS_FITS and not kernel.launch_bound and not kernel.module.is_debug:
        registers = kernel.resources.registers
        if math.ceil(threads / 32) > card.warps_that_fit(registers):
            reason = (
                f"{threads} threads with {registers} registers each exceed an A100's "
                f"{card.REGISTERS:,}"
            )
            advice = f"Use smaller blocks, or declare the kernel `__launch_bounds__({threads})`."
            raise _refuse(reason, advice, "LaunchOutOfResources")


def _blocks_that_fit(kernel: Kernel, threads: int, shared: int) -> int:
    if not threads or shared > _dynamic_limit(kernel):
        return 0
    return card.occupancy(
        threads, kernel.resources.registers, kernel.static_shared_bytes + shared
    ).blocks


def _launch(
    runtime: Runtime,
    stub: int,
    grid: Dim3,
    block: Dim3,
    arguments: int,
    shared: int,
    handle: int,
    *,
    cooperative: bool,
) -> None:
    kernel, stream = _kernel(runtime, stub), capturable_stream(runtime, handle)
    with invalidating(stream):
        _check_shape(kernel, grid, block, shared)
    if cooperative:
        fit = card.MULTIPROCESSORS * _blocks_that_fit(kernel, math.prod(block), shared)
        if math.prod(grid) > fit:
            reason = f"all its blocks must be resident at once, and {fit:,} fit an A100"
            raise _refuse(reason, "Size the grid by the occupancy.", "CooperativeLaunchTooLarge")
    assert kernel.function.lowered
    parameters = bytearray()
    for i, (variable, offset) in enumerate(kernel.function.lowered.arguments.items()):
        value = ctypes.string_at(_unpack("Q", arguments + 8 * i)[0], variable.size)
        parameters += bytes(offset - len(parameters)) + value

    def action(stream_handle: int) -> None:
        execute(runtime, work, stream_handle, cooperative=cooperative)

    work = Work(
        "kernel", kernel.name, host_stack(), action, kernel, grid, block, shared, bytes(parameters)
    )
    runtime.calls["launches"] += 1
    runtime.timeline.submit(stream, work)


@call("__cudaLaunchKernel cudaLaunchKernel")
def launch(
    runtime: Runtime,
    stub: int,
    grid: int,
    grid_z: int,
    block: int,
    block_z: int,
    arguments: int,
    shared: int,
    stream: int,
    *,
    cooperative: bool = False,
) -> None:
    shape = _dim3(grid, grid_z), _dim3(block, block_z)
    _launch(runtime, stub, *shape, arguments, shared, stream, cooperative=cooperative)


call("cudaLaunchCooperativeKernel")(functools.partial(launch, cooperative=True))


@call("cudaLaunchKernelExC")
def launch_configured(runtime: Runtime, configuration: int, stub: int, arguments: int) -> None:
    x, y, z, *block, shared, stream, attributes, count = _unpack("6I3QI", configuration)
    pairs = (_unpack("i4xi", attributes + _LAUNCH_ATTRIBUTE_BYTES * i) for i in range(count))
    settings = {pair[0]: pair[1] for pair in pairs}
    if enumerators()["cudaLaunchAttributeClusterDimension"] in settings:
        raise UnsupportedError("thread block clusters")
    shape = (x, y, z), (block[0], block[1], block[2])
    _launch(
        runtime,
        stub,
        *shape,
        arguments,
        shared,
        stream,
        cooperative=bool(settings.get(_COOPERATIVE)),
    )


@call("cudaFuncSetAttribute")
def set_attribute(runtime: Runtime, stub: int, attribute: Int32, value: Int32) -> None:
    kernel = _kernel(runtime, stub)
    check_enumerator(attribute, "cudaFuncAttribute")
    if attribute == enumerators()["cudaFuncAttributePreferredSharedMemoryCarveout"]:
        require(-1 <= value <= 100, f"the carveout is a percentage, not {value:,}")
    if attribute != _MAX_DYNAMIC_SHARED:
        return
    if not 0 <= value <= card.SHARED_OPT_IN - kernel.static_shared_bytes:
        reason = f"an A100 has {card.SHARED_OPT_IN:,} bytes of shared memory for a block"
        raise CudaError("InvalidValue", reason, "Use smaller tiles or fewer stages.")
    kernel.dynamic_shared_limit = value


@call("cudaFuncSetCacheConfig")
def set_cache_config(runtime: Runtime, stub: int, config: Int32) -> None:
    _kernel(runtime, stub)
    check_enumerator(config, "cudaFuncCachePrefer")


@call("cudaFuncSetSharedMemConfig")
def set_preference(runtime: Runtime, stub: int) -> None:
    _kernel(runtime, stub)


@call("cudaFuncGetAttributes")
def describe_kernel(runtime: Runtime, out: int, stub: int) -> None:
    check_pointer(out)
    kernel = _kernel(runtime, stub)
    needs = kernel.resources
    threads = min(
        kernel.launch_bound or card.THREADS_PER_BLOCK, 32 * card.warps_that_fit(needs.registers)
    )
    sizes = needs.shared_bytes, 0, needs.stack_bytes
    fields = struct.pack(
        "3Q7i", *sizes, threads, needs.registers, 80, 80, 0, _dynamic_limit(kernel), -1
    )
    ctypes.memmove(out, fields, len(fields))


@call("cudaOccupancyMaxActiveBlocksPerMultiprocessor")
@call("cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def resident_blocks(runtime: Runtime, out: int, stub: int, threads: Int32, shared: int) -> None:
    require(threads > 0, f"a block cannot have {threads} threads")
    put_int(out, _blocks_that_fit(_kernel(runtime, stub), threads, shared))
