"""The error that reaches users as a message rather than a traceback."""


class AcademyError(Exception):
    """The command could not do its job. The message says why and how to fix it."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the traceback, whose frames would all be ours."""
        return [f"{type(self).__name__}: {self}"]


class ArgumentError(AcademyError, ValueError):
    """An argument has the wrong type, dtype, shape or value."""


class MachineError(AcademyError):
    """The machine's trouble, such as a full disk. It says nothing about the user's code."""
