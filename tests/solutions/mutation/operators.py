"""General mutations of CUDA source. An operator yields one changed text for each place it fits."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

#: The code at the place that was changed, and the whole of the changed text.
Change = tuple[str, str]
Operator = Callable[[str], Iterator[Change]]

SLIPS = Path(__file__).with_name("slips.cuh").read_text()

_BARRIER = re.compile(
    r"\b(__syncthreads|__syncwarp|__pipeline_wait_prior|wait_for_copies<\w+>)\(\w*\);"
    r"|CUDA_CHECK\(cudaStream(Synchronize|WaitEvent)\(.*\);"
)
_TERM = r"[\w.]+(?:\(\))?(?: [-+*/%] [\w.]+)*"
_BOUND = re.compile(
    rf"(?:(?<=if \()|(?<=&& )|(?<=\|\| )|(?<= = )|(?<=return ))({_TERM}) (?:<|>=) {_TERM}"
    r"(?=\)| &&| \|\|| \?(?! \1 :)|;)"
)
_EMPTY = re.compile(r"(?<=if \()\w+ == (?:0|nullptr)(?=\) return)")
_MEMSET = re.compile(r"cudaMemsetAsync\(.*?stream\)")
#: The group is the grid: an expression whose commas are all within parentheses.
_GRID = re.compile(r"(?:<<<|launch_overlapped\([^,]+,\s+)((?:[^,()]|\((?:[^()]|\([^()]*\))*\))+),")
_KERNEL = re.compile(r"__global__ void (?:__launch_bounds__\(.*?\)\s+)?(\w+)\([^{]*\{")
_STRIDE_LOOP = re.compile(r"for \(([^;]+;[^;]+); \w+ \+= (?:threads|[^;)]*gridDim[^;)]*)\)")
_SIZE_T = re.compile(r"(?:std::)?size_t(?:\{(.*?)\})?")
_OFFSET = re.compile(r"^ +(?=.*size_t)(?=.* \* )(?:const |return |if |\w+ \+?= ).*;$", re.MULTILINE)
_INDEX = re.compile(r"\b(?:int|(?:std::)?size_t)(?= \w+ = [^;]*blockIdx)|(?<=static_cast<)int(?=>)")
_ROW = re.compile(r"(?<=input \+ )blockIdx\.x(?= \* )")
_TICKET = re.compile(r"(?<=threadIdx.x == 0\) )\w+ = (atomicAdd\(\w+, 1\))")


def without_comments(text: str) -> str:
    return re.sub(r" *//.*", "", text)


def _line(match: re.Match[str]) -> str:
    text = match.string
    return text[text.rfind("\n", 0, match.start()) + 1 : text.find("\n", match.end())].strip()


def _put(match: re.Match[str], new: str, group: int = 0) -> str:
    return match.string[: match.start(group)] + new + match.string[match.end(group) :]


def _grids(text: str) -> list[re.Match[str]]:
    return [launch for launch in _GRID.finditer(text) if launch[1] != "1"]


def _around_grid(launch: re.Match[str], call: str) -> str:
    return launch[0].removesuffix(f"{launch[1]},") + call.format(launch[1]) + ","


def drop_barrier(text: str) -> Iterator[Change]:
    for barrier in _BARRIER.finditer(text):
        yield barrier[0], _put(barrier, ";")


def drop_guard(text: str) -> Iterator[Change]:
    for guard in [*_BOUND.finditer(text), *_EMPTY.finditer(text)]:
        if not _line(guard).startswith(("for ", "static_assert")):
            leaves = re.match(r"if .*\) (return|continue|break)\b", _line(guard))
            yield guard[0], _put(guard, "false" if leaves else "true")


def drop_memset(text: str) -> Iterator[Change]:
    for memset in _MEMSET.finditer(text):
        yield memset[0], _put(memset, "cudaSuccess")


def cap_grid(text: str, most: str) -> Iterator[Change]:
    """A kernel that strides over its grid is right with any cap, so `drop_stride` takes it."""
    if "gridDim.x" not in text:
        for launch in _grids(text):
            yield launch[1], SLIPS + _put(launch, f"slip::capped({launch[1]}, {most})", 1)


def drop_stride(text: str) -> Iterator[Change]:
    for loop in _STRIDE_LOOP.finditer(text):
        yield loop[0], _put(loop, f"if ({loop[1]})")


def swap_grid(text: str) -> Iterator[Change]:
    """In the launches and the kernels alike, so only the limit on gridDim.y can tell."""
    if "blockIdx" in text and _grids(text):
        other = {"x": "y", "y": "x"}
        text = re.sub(r"(blockIdx|gridDim)\.([xy])", lambda m: f"{m[1]}.{other[m[2]]}", text)
        text = _GRID.sub(partial(_around_grid, call="slip::swapped({})"), text)
        yield "every launch", SLIPS + text


def narrow_to_int(text: str) -> Iterator[Change]:
    for offset in _OFFSET.finditer(text):
        narrowed = _SIZE_T.sub(lambda m: f"int({m[1]})" if m[1] else "int", offset[0])
        yield offset[0], _put(offset, narrowed)


def narrow_to_short(text: str) -> Iterator[Change]:
    for index in _INDEX.finditer(text):
        yield _line(index), _put(index, "short")
    for row in _ROW.finditer(text):
        yield _line(row), _put(row, f"short({row[0]})")


def block_0_clears(text: str) -> Iterator[Change]:
    for memset in _MEMSET.finditer(text):
        changed = _put(memset, memset[0].replace("cudaMemsetAsync", "slip::clear_later"))
        changed = _KERNEL.sub(r"\g<0> slip::clear_in_block_0();", changed)
        yield memset[0], "#define BLOCK_0_CLEARS\n" + SLIPS + changed


def start_kernel_with(text: str, code: str) -> Iterator[Change]:
    for kernel in _KERNEL.finditer(text):
        if f"{kernel[1]}<<<1," not in text:
            yield kernel[1], SLIPS + _put(kernel, f"{kernel[0]} {code}")


def index_for_ticket(text: str) -> Iterator[Change]:
    for ticket in _TICKET.finditer(text):
        yield ticket[0], _put(ticket, "blockIdx.x", 1)


#: By the kind of slip, and then by name.
OPERATORS: dict[str, dict[str, Operator]] = {
    "barrier": {"drop-barrier": drop_barrier},
    "guard": {"drop-guard": drop_guard},
    "memset": {"drop-memset": drop_memset},
    "grid": {
        "cap-at-1024": partial(cap_grid, most="1024"),
        "cap-at-65535": partial(cap_grid, most="65535"),
        "cap-by-sms": partial(cap_grid, most="32 * slip::sm_count()"),
        "drop-stride": drop_stride,
        "swap-grid": swap_grid,
    },
    "index": {
        "narrow-to-int": narrow_to_int,
        "narrow-to-short": narrow_to_short,
    },
    "order": {
        "block-0-clears": block_0_clears,
        "highest-is-last": partial(
            start_kernel_with, code="const slip::HighestIsLast order; if (order.too_late) return;"
        ),
        "index-for-ticket": index_for_ticket,
        "wait-for-turn": partial(start_kernel_with, code="slip::wait_for_turn();"),
    },
}
#: These fit few answers, so each is applied wherever it does.
RARE = ("drop-stride", "block-0-clears", "index-for-ticket")
#: These make a block wait for another, so their mutants stay off the GPU.
MAY_HANG = ("index-for-ticket", "wait-for-turn")
