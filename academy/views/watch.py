"""What `academy watch` shows around each verdict."""

from academy.course import Workspace
from academy.errors import AcademyError
from academy.invocation import academy_command, short_path
from academy.views.console import plain_console


def start_screen() -> None:
    """A terminal is cleared, so that an old verdict is not mistaken for the new one."""
    console = plain_console()
    console.clear()
    if not console.is_terminal:
        console.print()


def show_error(error: AcademyError) -> None:
    plain_console(stderr=True).print(f"error: {error}")


def show_stuck(workspace: Workspace, name: str) -> None:
    """One line, since each line here pushes the first finding nearer to the top of the screen."""
    plain_console().print(f"Stuck? {academy_command('hint', name, workspace=workspace.root)}")


def show_waiting(workspace: Workspace) -> None:
    message = f"\nWatching {short_path(workspace.root)}. Save a file to grade it; Ctrl-C stops."
    plain_console().print(message, style="dim")
