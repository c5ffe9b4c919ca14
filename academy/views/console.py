"""The terminal that views print to."""

import textwrap

from rich.console import Console
from rich.text import Text

_LEAST_ROOM = 30


def plain_console(*, stderr: bool = False) -> Console:
    """A console on which text stays text: `tile[row]` is not markup and a path is not split."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def wrap_width(console: Console) -> int | None:
    """None for a pipe or a file, where a message stays on one line for `grep` to find."""
    return console.width if console.is_terminal else None


def hanging(
    lead: Text, body: str, width: int | None, *, style: str = "", margin: int | None = None
) -> Text:
    """`lead`, then `body` with its later lines indented by `margin`, or else under its first.

    Lines break at spaces alone, so that paths and names such as `out-of-bounds` stay whole.
    """
    indent = " " * (len(lead) if margin is None else margin)
    lines: list[str] = []
    for line in body.split("\n"):
        start = indent if lines else " " * len(lead)
        if width is None or not line.strip():
            lines.append(start + line)
            continue
        lines += textwrap.wrap(
            line,
            max(width, len(start) + _LEAST_ROOM),
            initial_indent=start,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    return lead + Text("\n".join(lines)[len(lead) :], style)
