"""The doctor's findings in a terminal."""

from rich.text import Text

from academy.doctor import Diagnosis
from academy.views.console import hanging, plain_console, wrap_width

_STYLES = {"ok": "green", "none": "dim", "warning": "yellow", "problem": "bold red"}


def show_diagnosis(diagnosis: Diagnosis) -> None:
    console = plain_console()
    lead = Text.assemble(
        (f"{diagnosis.state:<9}", _STYLES[diagnosis.state]), (f"{diagnosis.subject:<11}", "bold")
    )
    # A problem's message holds a command to paste, which a line break would cut in two.
    width = wrap_width(console) if diagnosis.state in ("ok", "none") else None
    console.print(hanging(lead, diagnosis.message, width))
