"""`academy new-exercise`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def new_exercise(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as row-sums.")],
    course: Annotated[
        Path, typer.Option("--course", metavar="DIR", help="Your course's folder, new or not.")
    ] = Path("course"),
) -> None:
    """Start an exercise of your own: a stub, a solution, a problem and a lesson that all work."""
    from academy.classroom import scaffold

    for path in scaffold.new_exercise(name, course):
        typer.echo(f"Wrote {path}")
    check = f"academy check-course {name} --course {shlex.quote(str(course))}"
    typer.echo(f"Change them into your exercise, and then run: {check}")
