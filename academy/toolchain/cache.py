"""A folder of finished builds, shared safely between threads and processes."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from academy.errors import AcademyError

KEEP_DAYS = 30


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cuda-kernel-academy"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def entry(name: str) -> Path:
    """Where the entry of that name is, or will be."""
    return cache_dir() / "builds" / name


def is_cached(path: Path) -> bool:
    """Whether the entry exists. Asking counts as using it."""
    with suppress(OSError):  # A read-only cache still serves.
        os.utime(path)
    return path.exists()


@contextmanager
def workshop(name: str) -> Iterator[Path]:
    """A scratch folder beside the entries, once nobody else is making `name`."""
    builds = entry(name).parent
    try:
        builds.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=builds, prefix="scratch-")
    except OSError as error:
        raise AcademyError(
            f"Cannot write to the build cache {builds}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from error
    with scratch, FileLock(builds / f"{name}.lock"):
        yield Path(scratch.name)
    _evict(builds)


def cached(name: str, make: Callable[[Path], Path]) -> Path:
    """The entry `name`, which `make` produces in a scratch folder if it is not there yet."""
    path = entry(name)
    if not is_cached(path):
        with workshop(name) as scratch:
            if not path.exists():
                make(scratch).replace(path)
    return path


def _evict(builds: Path) -> None:
    oldest = time.time() - KEEP_DAYS * 86400
    for path in builds.iterdir():
        with suppress(OSError):  # Another process may be evicting too.
            if path.stat().st_mtime >= oldest:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
