"""What `academy watch` shows around each verdict."""

from academy.course import Workspace
from academy.errors import AcademyError
from academy.invocation import short_path
from academy.views.console import plain_console


def start_screen() -> None:
    """A terminal is cleared, so that an old verdict is not mistaken for the new one."""
    console = plain_console()
    console.clear()
    if not console.is_terminal:
        console.print()


def show_error(error: AcademyError) -> None:
    plain_console(stderr=True).print(f"error: {error}")


def show_waiting(workspace: Workspace) -> None:
    message = f"\nWatching {short_path(workspace.root)}. Save a file to grade it; Ctrl-C stops."
    plain_console().print(message, style="dim")
