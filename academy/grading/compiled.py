"""What a build's PTX holds: its kernels, and the instructions that they can reach."""

from collections.abc import Collection, Mapping
from pathlib import Path

from academy.grading.verdict import Check
from academy.simulator import demangle
from academy.simulator.ptx.module import Function, parse_functions
from academy.toolchain import ptx_modules


def kernels_in(built: Path) -> set[str]:
    return {demangle(name) for name, function in _functions(built).items() if function.is_kernel}


def words_reached(built: Path, kernels: Collection[str]) -> set[str]:
    """The instructions and operands of these kernels, and of the functions that they call."""
    functions = _functions(built)
    words: set[str] = set()
    reached = [name for name in functions if demangle(name) in kernels]
    for name in reached:
        words |= functions[name].words
        reached += (words & functions.keys()) - set(reached)
    return words


def check_instructions(
    wanted: Mapping[str, str], library: Path, launched: Collection[str] | None
) -> Check:
    """The `efficiency` check where there are no counters.

    `wanted` maps the start of an instruction to advice. `launched` holds demangled names.
    """
    if launched is None:
        return Check(
            "efficiency",
            "skipped",
            "The grader learns which kernels run by capturing the call in a CUDA graph, and this "
            "call cannot be captured. Launch on `stream`, with no waiting and no cudaMalloc.",
        )
    words = words_reached(library, launched)
    absent = [name for name in wanted if not any(word.startswith(name) for word in words)]
    if absent:
        lines = [f"No kernel launched at full size holds `{n}`.\n{wanted[n]}" for n in absent]
        return Check("efficiency", "failed", "\n".join(lines))
    names = ", ".join(f"`{name}`" for name in wanted)
    return Check("efficiency", "passed", f"The kernels launched at full size hold {names}.")


def _functions(built: Path) -> dict[str, Function]:
    return parse_functions("\n".join(ptx_modules(built)))
