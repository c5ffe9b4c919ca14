"""The terminal that views print to."""

from rich.console import Console


def plain_console(*, stderr: bool = False) -> Console:
    """A console on which text stays text: `tile[row]` is not markup and a path is not split."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
