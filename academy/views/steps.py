"""Showing the long steps of a grading while they run. Grading prints nothing: it logs them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def showing_steps(show: Callable[[str], None]) -> Iterator[None]:
    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            show(record.getMessage())

    logger, handler = logging.getLogger("academy.grading"), Handler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
