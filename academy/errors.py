"""The errors that reach users as a message rather than a traceback."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager


class AcademyError(Exception):
    """The command could not do its job. The message says why and how to fix it."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the traceback, whose frames would all be ours."""
        return [f"{type(self).__name__}: {self}"]


class ArgumentError(AcademyError, ValueError):
    """An argument has the wrong type, dtype, shape or value."""


class MachineError(AcademyError):
    """The machine's trouble, such as a full disk. It says nothing about the user's code."""


@contextmanager
def machine_trouble() -> Iterator[None]:
    """Raise MachineError in place of any error that comes of a lack of disk space or memory."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, MachineError):
            if shortage := _shortage(cause):
                raise MachineError(shortage) from error
            cause = cause.__cause__
        raise


def _shortage(error: BaseException) -> str | None:
    if isinstance(error, MemoryError) or str(error) == "can't start new thread":
        return "The machine is out of memory."
    if not isinstance(error, OSError):
        return None
    # tempfile and NumPy report a full disk in words of their own.
    unnumbered = re.search(r"No usable temporary directory|requested and \d+ written", str(error))
    if error.errno in (errno.ENOSPC, errno.EDQUOT) or unnumbered:
        return f"The disk is full: {_words(error)}."
    if error.errno in (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.EIO):
        return f"The machine refused a request: {_words(error)}."
    return None


def _words(error: OSError) -> str:
    file = error.filename2 or error.filename
    return f"{error.strerror or error}" + (f" ({file})" if file else "")
