"""Each part's share of the bytes and the time that the engine spends on one token."""

import json
from dataclasses import dataclass

from academy.course.files import read_text
from academy.errors import AcademyError
from academy.inference.config import Config
from academy.inference.generated import SMOLLM2_135M
from academy.results import SHIPPED
from academy.views.figures.canvas import AMBER, BLUE, Canvas, rounded
from academy.views.figures.figure import Figure

#: What benchmarks/token_parts.py printed.
RECORDED = SHIPPED.with_name("token_parts.json")
_ROW, _NAMES, _COLUMN, _LONGEST_BAR = 23, 128, 152, 104


@dataclass(frozen=True)
class TokenCosts(Figure):
    """Each dictionary is by part, and `byte_share` and `time_share` each add up to 1."""

    device: str
    context: int
    launches: dict[str, int]
    bytes: dict[str, int]
    seconds: dict[str, float]
    byte_share: dict[str, float]
    time_share: dict[str, float]


def fewest_bytes(config: Config, context: int) -> dict[str, int]:
    """What each part has to read and write for one token, with every array moved once a call."""
    matrices, hidden, layers = config.matrices(), config.hidden, config.layers
    products = [matrices[name] for name in ("qkv", "output", "down")] * layers
    products.append((config.vocabulary, hidden))
    queries, keys = config.heads * config.head_size, config.kv_heads * config.head_size
    return {
        "embedding": 6 * hidden,
        "gemv": sum(2 * (rows + 1) * cols + 4 * rows for rows, cols in products),
        "rmsnorm-residual": (2 * layers + 1) * 16 * hidden,
        "swiglu": layers * 2 * (config.intermediate * (2 * hidden + 1) + hidden),
        "kv-cache": layers * (6 * (queries + 2 * keys) + 4 * config.head_size),
        "paged-attention": layers * 4 * (context * keys + queries),
        "sampling": 4 * config.vocabulary,
    }


def token_costs(name: str | None = None, *, case: str = "short") -> TokenCosts:
    """Where the reference engine spends a token of SmolLM2-135M's shape, with `name` picked out.

    `case` is "short" or "long", for the context of a greedy token, or "sampled".
    """
    recording = json.loads(read_text(RECORDED))
    if case not in recording["cases"]:
        raise AcademyError(f"There is no case {case!r}. Choose {', '.join(recording['cases'])}.")
    trace = recording["cases"][case]
    moved = fewest_bytes(SMOLLM2_135M, trace["context"])
    if name is not None and name not in moved:
        raise AcademyError(f"{name!r} is none of a token's kernels: {', '.join(moved)}.")
    seconds = {part: trace["microseconds"][part] / 1e6 for part in moved}
    byte_share = {part: moved[part] / sum(moved.values()) for part in moved}
    time_share = {part: seconds[part] / sum(seconds.values()) for part in moved}

    canvas = Canvas(
        f"{name}: {_percent(byte_share[name])} of a token's bytes, "
        f"{_percent(time_share[name])} of its time"
        if name
        else "Where a token's bytes and time go"
    )
    canvas.note(
        f"One {'sampled' if case == 'sampled' else 'greedy'} token after {trace['context']:,}, "
        "with generated weights of SmolLM2-135M's shape. Bytes are the fewest possible. Times "
        f"are those of the reference's {sum(trace['launches'].values())} kernels, traced on the "
        f"{recording['device']}. They overlap, so each counts from the end of the one before."
    )
    totals = f"{rounded(sum(moved.values()) / 1e6)} MB", f"{sum(seconds.values()) * 1e6:,.0f} µs"
    for column, total in enumerate(totals):
        canvas.text(_NAMES + column * _COLUMN, canvas.y + 8, f"Of {total}", bold=True)
    canvas.y += 18
    for part in moved:
        bold, middle = part == name, canvas.y + _ROW / 2
        canvas.text(_NAMES - 8, middle, part, align="right", bold=bold)
        for column, share in enumerate((byte_share[part], time_share[part])):
            x, width = _NAMES + column * _COLUMN, max(share * _LONGEST_BAR, 1)
            canvas.box(x, canvas.y + 4, width, _ROW - 8, AMBER if bold else BLUE)
            canvas.text(x + width + 5, middle, _percent(share), bold=bold)
        canvas.describe(
            f"{part}: {_percent(byte_share[part])} of {totals[0]}, "
            f"{_percent(time_share[part])} of {totals[1]}"
        )
        canvas.y += _ROW
    return TokenCosts(
        canvas.finish(),
        recording["device"],
        trace["context"],
        trace["launches"],
        moved,
        seconds,
        byte_share,
        time_share,
    )


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%"
