"""Telling a compiler that the machine stopped from one that refused the source."""

import os
import re
import signal
import subprocess
from pathlib import Path

from academy.errors import MachineError

#: The patterns below are in English.
MESSAGES = {"LANGUAGE": "en"}

# With one of these the source is wrong, whatever else it made the compiler print.
_SOURCE_ERROR = re.compile(
    r"^.*(\(\d+\)|:\d+): (error|Error)\b|: undefined reference to |: No such file or directory$",
    re.MULTILINE,
)
# Lines that quote the source: its text, and what it has the compiler say.
_QUOTATION = re.compile(r"^( .*|.*(\(\d+\)|:\d+): (warning|note|remark)\b.*)$", re.MULTILINE)
_CAUSES = {
    r"No space left on device|Disk quota exceeded": "found the disk full",
    r"[Oo]ut of memory|memory exhausted|Cannot allocate memory|bad_alloc"
    r"|Memory allocation failure|failed to map segment": "ran out of memory",
    r"signal terminated program|terminated with signal|died due to signal|^(Killed|Terminated)$": (
        "was killed"
    ),
    r"Resource temporarily unavailable|[Cc]annot fork": "could not start a process",
}


def raise_machine_trouble(program: str, status: int, log: str) -> None:
    """Raises MachineError if that is why `program` ended so. A negative status is a signal."""
    if status == 0 or (status > 0 and _SOURCE_ERROR.search(log)):
        return
    said = _QUOTATION.sub("", log)
    for pattern, cause in _CAUSES.items():
        if found := re.search(rf"^.*?({pattern}).*", said, re.MULTILINE):
            raise MachineError(f"{program} {cause} ({found[0]}).")
    # A shell reports a signal as 128 more than its number.
    if (number := -status if status < 0 else status - 128) in signal.valid_signals():
        raise MachineError(f"{program} was killed ({signal.strsignal(number)}, signal {number}).")


def run_tool(*command: str | Path, folder: Path | None = None) -> tuple[int, str]:
    """The status and output of g++, ptxas or the like, unless the machine stopped it."""
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | MESSAGES,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    log = done.stdout.decode(errors="replace")
    raise_machine_trouble(Path(command[0]).name, done.returncode, log)
    return done.returncode, log
