"""`academy grade`."""

from pathlib import Path
from typing import Annotated

import typer

from academy.cli.options import (
    AssignmentOption,
    CourseOption,
    JsonOption,
    NamesArgument,
    WorkspaceOption,
    write_json,
)
from academy.errors import AcademyError

BackendOption = Annotated[
    str | None,
    typer.Option(
        "--backend",
        metavar="gpu|sim",
        help="Where to run: on the card, or on the simulator alone.",
        show_default="gpu if there is a usable card",
    ),
]


def grade(
    names: NamesArgument = None,
    file: Annotated[
        Path | None,
        typer.Option("--file", metavar="F", help="Grade this file as the one named exercise."),
    ] = None,
    solutions: Annotated[
        bool, typer.Option("--solutions", help="Grade the reference solutions.")
    ] = False,
    backend: BackendOption = None,
    seed: Annotated[
        int | None,
        typer.Option("--seed", metavar="N", min=0, help="Repeat the inputs of an earlier grading."),
    ] = None,
    json_out: JsonOption = None,
    workspace: WorkspaceOption = None,
    assignment: AssignmentOption = None,
    course_dir: CourseOption = None,
) -> None:
    """Grade your answers, and say what to do next.

    An unchanged file keeps its last verdict, unless you name its exercise.
    """
    from academy.backends import choose_backend
    from academy.classroom.assignment import choose
    from academy.course import Workspace, load_course
    from academy.grading import grade_files, grade_workspace
    from academy.views.course import show_next
    from academy.views.verdict import show_notice, show_verdicts

    course, space = load_course(), None
    chosen = choose(course, names or [], assignment)
    exercises = chosen.exercises
    if file and solutions:
        raise AcademyError("Give --file or --solutions, not both.")
    if file and (not names or len(exercises) != 1):
        raise AcademyError("With --file, name the one exercise that the file answers.")
    show_notice(choose_backend(backend).notice)
    if file or solutions:
        files = {exercise: file or exercise.require_solution() for exercise in exercises}
        pending = grade_files(files, backend=backend, seed=seed)
    else:
        space = Workspace(workspace)
        space.init(course)
        pending = grade_workspace(space, exercises, afresh=names or (), backend=backend, seed=seed)
    verdicts = show_verdicts(pending, len(exercises))
    if assignment:
        from academy.classroom.terminal import show_points

        show_points(chosen.items, verdicts)
    if json_out:
        write_json(json_out, {"version": 1, "results": [v.to_json() for v in verdicts]})
    if space:
        unfinished = (v.exercise for v in verdicts if v.status in ("failed", "todo"))
        named = next(unfinished, None) if names or assignment else None
        typer.echo()
        show_next(course, space, course.exercise(named) if named else space.next_exercise(course))
    if any(verdict.status == "failed" for verdict in verdicts):
        raise typer.Exit(1)
