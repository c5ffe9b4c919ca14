"""The `efficiency` check where there are no counters: what the launched kernels' PTX holds."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from academy.grading.verdict import Check
from academy.simulator import demangle
from academy.toolchain import ptx_modules

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_FUNCTION = re.compile(r"\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)")


def check_instructions(
    wanted: Mapping[str, str], library: Path, launched: Collection[str] | None
) -> Check:
    """`wanted` maps the start of an instruction to advice. `launched` holds demangled names."""
    if launched is None:
        return Check(
            "efficiency",
            "skipped",
            "The grader learns which kernels run by capturing the call in a CUDA graph, and this "
            "call cannot be captured. Launch on `stream`, with no waiting and no cudaMalloc.",
        )
    code = reachable_code("\n".join(ptx_modules(library)), launched)
    absent = [name for name in wanted if not re.search(rf"[\s;{{]{re.escape(name)}", code)]
    if absent:
        lines = [f"No kernel launched at full size holds `{n}`.\n{wanted[n]}" for n in absent]
        return Check("efficiency", "failed", "\n".join(lines))
    names = ", ".join(f"`{name}`" for name in wanted)
    return Check("efficiency", "passed", f"The kernels launched at full size hold {names}.")


def reachable_code(ptx: str, kernels: Collection[str]) -> str:
    """The PTX of these kernels and of the functions that they call, without comments."""
    _, *parts = _FUNCTION.split(_COMMENT.sub("", ptx))
    # A definition comes after its declaration, and so replaces it.
    bodies = dict(zip(parts[::2], parts[1::2], strict=True))
    reached = [symbol for symbol in bodies if demangle(symbol) in kernels]
    for symbol in reached:
        named = set(re.findall(r"[\w$]+", bodies[symbol]))
        reached += [other for other in bodies if other in named and other not in reached]
    return "\n".join(bodies[symbol] for symbol in reached)
