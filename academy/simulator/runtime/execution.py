"""Runs one launch in the core, answers its events, and reads what it counted."""

import itertools
import math
import time
from collections.abc import Sequence

import numpy as np

from academy.simulator import card
from academy.simulator.allocations import Kind
from academy.simulator.counters import BYTE_COUNTERS, EVENT_COUNTERS
from academy.simulator.diagnosis.aliases import which_array
from academy.simulator.diagnosis.control import out_of_time, timeout
from academy.simulator.layout import SHARED_SPACING, Space, spaced
from academy.simulator.native import (
    NO_LIMIT,
    U64,
    ArrayUse,
    Event,
    EventKind,
    LaunchPlan,
    LaunchResult,
    core,
)
from academy.simulator.program import DYNAMIC_SLOT, Kernel
from academy.simulator.records import Array, Counters, Launch, Limits, LineCounters, Request, Sample
from academy.simulator.runtime.services import serve
from academy.simulator.runtime.state import Runtime
from academy.simulator.sources import NOWHERE
from academy.simulator.timeline import Work

_COUNTERS = (*EVENT_COUNTERS, *BYTE_COUNTERS)
_GROUPS = {name: name.rpartition("_")[0] for name in BYTE_COUNTERS}
_ZEROS = dict.fromkeys([*_COUNTERS, *_GROUPS.values()], 0)
#: What a launch costs of the instruction limit, so that an endless loop of empty ones ends too.
_LAUNCH_COST = 1000
#: And of the effort, most of which is Python's.
_LAUNCH_EFFORT = 30_000
_GOLDEN_SECTION = 0.618
#: The runtime's error after each event that a card does not survive.
_FAULTS = {
    EventKind.MISALIGNED: "MisalignedAddress",
    EventKind.INVALID_POINTER: "IllegalAddress",
    EventKind.STACK_OVERFLOW: "IllegalAddress",
    EventKind.TRAP: "LaunchFailure",
}


def execute(runtime: Runtime, work: Work, stream: int, *, cooperative: bool) -> None:
    kernel = work.kernel
    assert kernel
    if not runtime.halted and (_late(runtime) or _instructions_left(runtime) == 0):
        runtime.halt(out_of_time(runtime.scene, _limit_passed(runtime)))
    if runtime.halted or runtime.fault:
        return
    sampling, blocks = runtime.sampling, math.prod(work.grid)
    sampling.grids[kernel.name] = max(
        work.grid, sampling.grids.get(kernel.name, work.grid), key=math.prod
    )
    if not sampling.sample and _effort_left(runtime) == 0:
        _begin_sample(runtime, Sample(kernel.name, blocks, 0))
    if sampling.sample:
        return
    shared_bytes = kernel.static_shared_bytes + work.dynamic_shared_bytes
    arrays = {spaced(DYNAMIC_SLOT, SHARED_SPACING, 0): work.dynamic_shared_bytes, **kernel.shared}
    workspace = runtime.allocations.allocate(8, Kind.VARIABLE) if cooperative else None
    if workspace:
        core().sim_initialize(workspace.address, bytes(8))
    plan = LaunchPlan(
        function=kernel.function.id,
        grid=work.grid,
        block=work.block,
        line_count=len(kernel.module.rows),
        shared_count=len(arrays),
        parameter_bytes=len(work.parameters),
        dynamic_shared_bytes=work.dynamic_shared_bytes,
        total_shared_bytes=shared_bytes,
        grid_workspace=workspace.address if workspace else 0,
        trace_block=_traced_block(runtime, work),
        instruction_limit=_instructions_left(runtime),
        effort_limit=_effort_left(runtime),
        shared=(U64 * (2 * len(arrays)))(*(n for array in arrays.items() for n in array)),
        parameters=work.parameters,
        **_order(runtime.limits, work, shared_bytes, cooperative=cooperative),
    )
    result = LaunchResult()
    core().sim_launch(plan, result)
    runtime.executed += result.executed + _LAUNCH_COST
    sampling.effort += result.effort + _LAUNCH_EFFORT
    runtime.ledger.settle()
    if result.sampled and result.blocks_done < blocks:
        _begin_sample(runtime, Sample(kernel.name, blocks, result.blocks_done))
        if result.store_count:
            sampling.stores = np.ctypeslib.as_array(result.stores, (result.store_count, 3)).copy()
    runtime.launches.append(_record(runtime, work, kernel, result, stream))
    if runtime.observers.on_launch:
        runtime.observers.on_launch(runtime.launches[-1])


def on_event(runtime: Runtime, event: Event) -> int:
    if event.kind == EventKind.SERVICE:
        return serve(runtime, event)
    if event.kind == EventKind.WHICH_ARRAY:
        return which_array(runtime.scene, event.who)
    if event.kind == EventKind.PROGRESS:
        work = runtime.timeline.work_at(core().sim_now())
        if work and runtime.observers.on_progress:
            runtime.observers.on_progress(work.name, event.values[0], math.prod(work.grid))
        return _late(runtime)
    if event.kind == EventKind.TIMEOUT:
        runtime.halt(timeout(runtime.scene, event, _limit_passed(runtime)))
        return 0
    runtime.ledger.note(event)
    runtime.fault = runtime.fault or _FAULTS.get(event.kind)
    runtime.halted |= event.kind in (EventKind.UNSUPPORTED, EventKind.EXHAUSTED)
    # Host code's own faults: only now is its stack known, and it may be about to die.
    if event.kind == EventKind.HOST_FAULT or not runtime.timeline.work_at(core().sim_now()):
        runtime.ledger.settle()
    return 0


def _late(runtime: Runtime) -> bool:
    seconds = runtime.limits.seconds
    return seconds is not None and time.monotonic() - runtime.started > seconds


def _instructions_left(runtime: Runtime) -> int:
    limit = runtime.limits.instructions
    return NO_LIMIT if limit is None else max(limit - runtime.executed, 0)


def _effort_left(runtime: Runtime) -> int:
    limit = runtime.limits.effort
    return NO_LIMIT if limit is None else max(limit - runtime.sampling.effort, 0)


def _begin_sample(runtime: Runtime, sample: Sample) -> None:
    runtime.sampling.sample = sample
    runtime.sampling.bytes_to_host = runtime.calls["bytes_to_host"]
    if runtime.observers.on_sample:
        runtime.observers.on_sample(sample)


def _order(limits: Limits, work: Work, shared_bytes: int, *, cooperative: bool) -> dict[str, int]:
    """The fields of a plan that say in which order blocks start, and how many are resident."""
    assert work.kernel
    blocks = math.prod(work.grid)
    resident = card.MULTIPROCESSORS * card.occupancy(math.prod(work.block), 0, shared_bytes).blocks
    order = {"first_block": 0, "stride": 1, "resident_blocks": resident}
    # CUB's scan counts on rising order, which NVIDIA may promise to itself.
    if not work.kernel.is_users:
        return order
    if limits.resident_blocks and not cooperative:
        order["resident_blocks"] = min(resident, limits.resident_blocks)
    if limits.backwards:
        order |= {"first_block": blocks - 1, "stride": blocks - 1, "backwards": 1}
    if limits.shuffled:
        strides = itertools.count(round(_GOLDEN_SECTION * blocks))
        stride = next(stride for stride in strides if math.gcd(stride, blocks) == 1)
        order |= {"first_block": blocks // 2, "stride": stride, "interleaved": 1}
    return order


def _limit_passed(runtime: Runtime) -> str:
    limits = runtime.limits
    return (
        f"{limits.seconds:g} s" if _late(runtime) else f"{limits.instructions:,} warp instructions"
    )


def _traced_block(runtime: Runtime, work: Work) -> int:
    wanted = runtime.observers.trace_block
    if wanted is None or any(at >= size for at, size in zip(wanted, work.grid, strict=True)):
        return NO_LIMIT
    return wanted[0] + work.grid[0] * (wanted[1] + work.grid[1] * wanted[2])


def _named(names: Sequence[str], counts: Sequence[int]) -> Counters:
    """The counters that are not zero, with the total of each group of widths."""
    counters = {name: count for name, count in zip(names, counts, strict=True) if count}
    for name, count in list(counters.items()):
        if group := _GROUPS.get(name):
            counters[group] = counters.get(group, 0) + count
    return counters


def _record(
    runtime: Runtime, work: Work, kernel: Kernel, result: LaunchResult, stream: int
) -> Launch:
    rows = list(kernel.module.rows)
    table = np.ctypeslib.as_array(result.counters, (len(rows), len(_COUNTERS)))
    lines = (
        LineCounters(*rows[row], _named(_COUNTERS, table[row].tolist()))
        for row in sorted(np.flatnonzero(table.any(axis=1)), key=rows.__getitem__)
        if rows[row] != NOWHERE
    )
    uses = sorted(result.arrays[: result.array_count], key=lambda use: (use.space, use.id))
    return Launch(
        kernel.name,
        kernel.symbol,
        work.grid,
        work.block,
        kernel.static_shared_bytes + work.dynamic_shared_bytes,
        stream,
        _ZEROS | _named(_COUNTERS, table.sum(axis=0).tolist()),
        tuple(lines),
        tuple(_array(runtime, work, use) for use in uses),
        _trace(runtime, result, [(use.space, use.id) for use in uses]),
    )


def _array(runtime: Runtime, work: Work, use: ArrayUse) -> Array:
    array = runtime.scene.described(use.space, use.id, work)
    shared = use.space == Space.SHARED
    space = "shared" if shared else "global"
    names = [name for name in BYTE_COUNTERS if name.startswith(space)]
    return Array(
        array.name or f"{space} array {use.id}",
        "shared" if shared else "global",
        array.size,
        array.shape or None,
        array.size // math.prod(array.shape) if array.shape else use.element,
        _named(names, use.bytes[:]),
    )


def _trace(
    runtime: Runtime, result: LaunchResult, arrays: list[tuple[int, int]]
) -> tuple[Request, ...]:
    requests = result.trace[: result.request_count]
    lines = {
        site: runtime.scene.sources.choose(runtime.program.lines_at(site)) or NOWHERE
        for site in {request.site for request in requests}
    }
    return tuple(
        Request(
            *lines[each.site],
            each.warp,
            each.phase,
            arrays.index((each.space, each.id)),
            each.start_bank,
            bool(each.store),
            each.width,
            tuple(each.offsets),
            each.cost,
        )
        for each in requests
    )
