"""The doctor's findings in a terminal."""

from rich.text import Text

from academy.doctor import Diagnosis
from academy.views.console import plain_console

_STYLES = {"ok": "green", "none": "dim", "warning": "yellow", "problem": "bold red"}


def show_diagnosis(diagnosis: Diagnosis) -> None:
    plain_console().print(
        Text.assemble(
            (f"{diagnosis.state:<9}", _STYLES[diagnosis.state]),
            (f"{diagnosis.subject:<11}", "bold"),
            diagnosis.message,
        )
    )
