"""The error that reaches users as a message rather than a traceback."""


class AcademyError(Exception):
    """The command could not do its job. The message says why and how to fix it."""
