"""`academy run`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from academy.cli.grade import BackendOption
from academy.cli.options import JsonOption, write_json
from academy.errors import AcademyError


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE.cu", help="A program with a `main`.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- ARGS]", help="The program's own arguments.")
    ] = None,
    backend: BackendOption = None,
    debug: Annotated[
        bool,
        typer.Option(
            "--debug",
            help="Run it again as a -G build, to find faults that the optimiser hides.",
        ),
    ] = False,
    timeout: Annotated[
        float, typer.Option("--timeout", metavar="S", help="Stop the program after S seconds.")
    ] = 60,
    include_dirs: Annotated[
        list[Path] | None, typer.Option("-I", metavar="DIR", help="Also look for headers here.")
    ] = None,
    json_out: JsonOption = None,
) -> None:
    """Build and run a CUDA program. The simulator also reports its faults, on stderr.

    A program is stopped past 16 MiB of output, past 2 GiB of simulated device memory, or when
    its process takes 8 GiB or three quarters of the machine's memory.
    """
    from academy.backends import choose_backend
    from academy.grading.run import Program, run_program
    from academy.views.run import RunView

    if not 0 < timeout < math.inf:
        raise AcademyError(f"--timeout must be a number of seconds above 0, not {timeout:g}.")
    for folder in include_dirs or []:
        if not folder.is_dir():
            raise AcademyError(f"-I {folder}: there is no such folder.")
    chosen, view = choose_backend(backend), RunView()
    if chosen.notice:
        view.say(chosen.notice)
    program = Program(file, arguments or [], include_dirs or [], timeout)
    try:
        result = run_program(program, chosen.card, view.listener, debug=debug, on_warnings=view.say)
    finally:
        view.close()
    if result.failure:
        view.say(result.failure)
    if json_out:
        write_json(json_out, result.to_json())
    raise typer.Exit(result.exit_status)
