"""`academy list`."""

from typing import TYPE_CHECKING, Any

from academy.cli.options import CourseOption, JsonOption, WorkspaceOption, write_json

if TYPE_CHECKING:
    from academy.course import Standing


def list_exercises(
    json_out: JsonOption = None, workspace: WorkspaceOption = None, course_dir: CourseOption = None
) -> None:
    """Show the course and your progress."""
    from academy.course import Workspace, load_course
    from academy.views.course import show_next, show_standings

    course, space = load_course(), Workspace(workspace)
    standings = space.standings(course)
    if json_out:
        write_json(json_out, {"version": 1, "exercises": [_to_json(s) for s in standings]})
    show_standings(course, standings)
    show_next(course, space, space.next_exercise(course))


def _to_json(standing: "Standing") -> dict[str, Any]:
    exercise = standing.exercise
    return {
        "name": exercise.name,
        "module": exercise.module,
        "title": exercise.title,
        "status": standing.status,
        "needs": list(exercise.needs),
        "stub": str(exercise.stub),
        "solution": str(exercise.solution),
        "notebook": str(exercise.notebook),
    }
