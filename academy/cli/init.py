"""`academy init`."""

from academy.cli.options import CourseOption, WorkspaceOption


def init(workspace: WorkspaceOption = None, course_dir: CourseOption = None) -> None:
    """Make the workspace, or update it after an upgrade. Edited files are never changed."""
    from academy.course import Workspace, load_course
    from academy.views.course import show_changes, show_next

    course, space = load_course(), Workspace(workspace)
    show_changes(space, space.init(course))
    show_next(course, space, space.next_exercise(course))
