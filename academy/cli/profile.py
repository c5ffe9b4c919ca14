"""`academy profile`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from academy.cli.options import (
    CourseOption,
    JsonOption,
    WorkspaceOption,
    check_writable,
    complete_exercise,
    write_json,
)
from academy.errors import AcademyError

if TYPE_CHECKING:
    from academy.profiling import Profile


def profile(
    target: Annotated[
        str,
        typer.Argument(
            metavar="NAME|FILE.cu",
            help="An exercise, such as sgemm-tiled, or a program with a `main`.",
            autocompletion=complete_exercise,
        ),
    ],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- ARGS]", help="The program's own arguments.")
    ] = None,
    solutions: Annotated[
        bool, typer.Option("--solutions", help="Profile the reference solution.")
    ] = False,
    file: Annotated[
        Path | None,
        typer.Option("--file", metavar="F", help="Profile this file as the named exercise."),
    ] = None,
    html_out: Annotated[
        Path | None,
        typer.Option(
            "--html",
            metavar="OUT",
            help="Also write one page with the source and its pictures.",
            callback=check_writable,
        ),
    ] = None,
    json_out: JsonOption = None,
    workspace: WorkspaceOption = None,
    course_dir: CourseOption = None,
) -> None:
    """Show what each line of a kernel costs: sectors, bank conflicts and divergence.

    The simulator counts, so this needs no GPU and gives no times. A program may run for a minute.
    """
    from academy.toolchain import CompileError
    from academy.views.finding import printable
    from academy.views.profile import show_profile

    for out in filter(None, [html_out, json_out]):
        if out.suffix == ".cu":
            raise AcademyError(f"Will not write over the CUDA file {out}. Name another file.")
    try:
        result = _run(target, arguments or [], solutions, file, workspace)
    except CompileError as error:
        typer.echo(printable(error.log), err=True)
        raise typer.Exit(1) from error
    show_profile(result)
    if json_out:
        write_json(json_out, result.to_json())
    if html_out:
        from academy.views.profile_page import render_page

        html_out.write_text(render_page(result), encoding="utf-8", errors="replace")
        typer.echo(f"\nThe pictures are in {html_out}.")
    raise typer.Exit(result.exit_status)


def _run(
    target: str, arguments: list[str], solutions: bool, file: Path | None, workspace: Path | None
) -> "Profile":
    from academy.course import Workspace, load_course
    from academy.profiling import profile_exercise, profile_program
    from academy.toolchain import CompileError

    course, path = load_course(), Path(target)
    if path.suffix:
        if solutions or file:
            raise AcademyError("--solutions and --file go with an exercise's name, not a file.")
        try:
            return profile_program(path, arguments)
        except CompileError as error:
            if not re.search(r"undefined reference to .main'", error.log):
                raise
        # An answer has no `main`, but its file's name may say which exercise calls it.
        for exercise in course.exercises:
            if path.name == exercise.stub.name:
                return profile_exercise(exercise, path)
        raise AcademyError(
            f"{path} has no `main`. If it answers an exercise, name that exercise and give "
            "the file with --file."
        )
    exercise = course.exercise(target)
    if file and solutions:
        raise AcademyError("Give --file or --solutions, not both.")
    if arguments:
        raise AcademyError(f"Arguments go with a FILE.cu. Profile {target} without them.")
    if file or solutions:
        return profile_exercise(exercise, file or exercise.require_solution())
    space = Workspace(workspace)
    space.init(course)
    return profile_exercise(exercise, space.file(exercise))
