"""`academy reset`."""

from academy.cli.options import CourseOption, ExerciseArgument, WorkspaceOption


def reset(
    name: ExerciseArgument, workspace: WorkspaceOption = None, course_dir: CourseOption = None
) -> None:
    """Start an exercise again from its stub. Your version is kept as a backup."""
    from academy.course import Workspace, load_course
    from academy.views.course import show_reset

    exercise, space = load_course().exercise(name), Workspace(workspace)
    show_reset(space.file(exercise), space.reset(exercise))
