"""Confining other people's code: the compiler that reads it, and the worker that runs it."""

import os
import shutil
import site
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from academy.errors import AcademyError
from academy.processes.limits import ProcessLimits

MEMORY_BYTES = 4 << 30
MOST_PROCESSES = 32
FILE_BYTES = 256 << 20
COMPILE_SECONDS = 300

_PACKAGE = Path(__file__).resolve().parents[1]
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_VARIABLES = (
    *("PATH", "LANG", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES"),
    *("XDG_CACHE_HOME", "PYTHONUSERBASE", "ACADEMY_NVCC"),
)
#: Threads count too, and the CUDA driver starts dozens.
_MOST_TASKS = 512


@dataclass(frozen=True)
class Sandbox:
    """What one hand-in's programs see, beside the system, the interpreter and this package."""

    #: Becomes their /tmp.
    scratch: Path
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    #: A folder that they see and may add to, but not change; and where what they add goes.
    drafts: tuple[Path, Path] | None = None
    with_card: bool = False
    #: False keeps the limits, and leaves out bubblewrap.
    isolated: bool = True

    def command(self, command: Sequence[str | Path], *, folder: Path | None = None) -> list[str]:
        """`folder` is where the command starts, and may write."""
        rlimits = [f"--fsize={FILE_BYTES}", "--core=0", "--nofile=4096"]
        if not self.isolated:
            return ["prlimit", *rlimits, *map(str, command)]
        words: list[str | Path] = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
        words += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        words += ["--bind", self.scratch, "/tmp", "--bind", self.scratch, "/dev/shm"]
        binds = dict.fromkeys(self.writable, "--bind")
        binds |= dict.fromkeys([*system_paths(), *self.readable], "--ro-bind-try")
        sources = {}
        if self.drafts:
            shown, added = self.drafts
            binds |= {shown: "--bind"} | dict.fromkeys(shown.iterdir(), "--ro-bind-try")
            sources[shown] = tempfile.mkdtemp(dir=added)
        if self.with_card:
            devices = [*Path("/dev").glob("nvidia*"), Path("/dev/dxg")]
            binds |= {Path("/sys"): "--ro-bind"} | dict.fromkeys(devices, "--dev-bind-try")
        if folder:
            binds[folder] = "--bind"
        # A folder comes before what is inside it, which it would otherwise cover.
        for path in sorted(binds):
            words += [binds[path], sources.get(path, path), path]
        words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", folder or "/tmp"]
        # In a user namespace of its own, this counts no other hand-in's processes.
        words += ["prlimit", *rlimits, f"--nproc={_MOST_TASKS}", *command]
        return list(map(str, words))

    def environment(self) -> dict[str, str]:
        """Not the grader's own, which may hold its owner's secrets."""
        home = "/tmp" if self.isolated else str(self.scratch)
        kept = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
        return {"HOME": home, "TMPDIR": home, "PYTHONUSERBASE": site.getuserbase(), **kept}

    def tighten(self, limits: ProcessLimits) -> ProcessLimits:
        return replace(
            limits,
            memory_bytes=min(limits.memory_bytes, MEMORY_BYTES),
            processes=MOST_PROCESSES,
            folders=(self.scratch, *self.writable, *(self.drafts or ())[1:]),
        )

    def status(self, status: int) -> int:
        """As Popen would give it for the command itself: negative for a signal."""
        return 128 - status if self.isolated and status > 128 else status

    def clean_up(self) -> None:
        """Once a command is over, make the folders that it wrote safe to read."""
        for folder in self.writable:
            _sweep(folder, keep_plain_files=True)
        # What it left would count against the next command, which may be the compiler.
        _sweep(self.scratch, keep_plain_files=False)


def _sweep(folder: Path, *, keep_plain_files: bool) -> None:
    """Outside the sandbox a link would lead the grader to any file, and a pipe would hang it."""
    folder.chmod(0o700)
    for path in folder.iterdir():
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            _sweep(path, keep_plain_files=keep_plain_files)
        elif not (keep_plain_files and stat.S_ISREG(mode)):
            path.unlink()


_active: list[Sandbox] = []


def active_sandbox() -> Sandbox | None:
    return _active[-1] if _active else None


@contextmanager
def confined(sandbox: Sandbox) -> Iterator[None]:
    """Every build and worker that this process starts meanwhile, from any thread, is in it."""
    _active.append(sandbox)
    try:
        yield
    finally:
        _active.pop()


def system_paths() -> list[Path]:
    """What every sandbox can read."""
    python = (sys.prefix, sys.base_prefix, *site.getsitepackages(), site.getusersitepackages())
    return [*map(Path, (*_SYSTEM, *python)), _PACKAGE]


def why_no_sandbox(scratch: Path) -> str | None:
    """What keeps bubblewrap from working here, and how to fix it."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed: run `sudo apt install bubblewrap`."
    trial = Sandbox(scratch).command(["true"])
    done = subprocess.run(trial, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode == 0:
        return None
    return (
        f"bubblewrap cannot start: {done.stderr.strip()}\n"
        "It needs user namespaces. Docker's default profile forbids them, and so does Ubuntu "
        "24.04's AppArmor rule; the manual's page on teaching says how to allow them."
    )


def require_sandbox(scratch: Path) -> None:
    if reason := why_no_sandbox(scratch):
        raise AcademyError(
            f"Hand-ins are other people's code, and there is no sandbox to run them in.\n{reason}\n"
            "--no-sandbox runs them with your rights."
        )
