"""Building and running any CUDA program, for `academy run`."""

import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from academy.backends import Card, compiler_for
from academy.backends.worker import Listener, Worker, WorkerEndedError
from academy.course import include_dir
from academy.course.headers import included_files
from academy.grading.outcome import FINAL_KINDS, distinct
from academy.processes.background import in_background
from academy.processes.limits import ProcessLimits
from academy.simulator import simulator_target
from academy.simulator.debug_build import build_with_debug_code
from academy.simulator.records import Finding, Launch, faults
from academy.toolchain import Build, CompileError, build, gpu_target

#: The simulator's own timeout names the loop, so it gets this long to come first.
_GRACE_SECONDS = 1.5


@dataclass(frozen=True)
class Program:
    source: Path
    arguments: Sequence[str] = ()
    include_dirs: Sequence[Path] = ()
    seconds: float = 60
    #: A descriptor, or None for this process's own.
    stdin: int | None = None

    def build(self, card: Card | None, *, debug: bool = False) -> Build:
        folders = [*self.include_dirs, include_dir()]
        if card:
            target = gpu_target(card.arch, program=True)
            return build(self.source, target, include_dirs=folders, compiler=compiler_for(card))
        make = build_with_debug_code if debug else build
        return make(self.source, simulator_target(program=True), include_dirs=folders)


@dataclass
class Run:
    findings: list[Finding] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)
    #: Why the program failed, where no finding says: nvcc's log, an exit status, a limit.
    failure: str | None = None

    @property
    def exit_status(self) -> int:
        if any(finding.kind == "unsupported" for finding in self.findings):
            return 2
        return 1 if self.failure or faults(self.findings) else 0

    def to_json(self) -> dict[str, Any]:
        launches = [
            {"kernel": ln.kernel, "grid": ln.grid, "block": ln.block, "counters": ln.counters}
            for ln in self.launches
        ]
        findings = [finding.to_json() for finding in self.findings]
        return {"version": 1, "findings": findings, "launches": launches, "failure": self.failure}


def run_program(
    program: Program,
    card: Card | None,
    listener: Listener,
    *,
    debug: bool = False,
    on_warnings: Callable[[str], None] = lambda warnings: None,
) -> Run:
    """Run on the card, or on the simulator if there is none.

    `debug` then runs a -G build on the simulator, with the same input, for its findings alone.
    """
    debug_build = in_background(lambda: program.build(None, debug=True)) if debug else None
    run = Run()
    try:
        built = program.build(card)
        if built.warnings:
            on_warnings(built.warnings)
        if debug_build is None:
            run.failure = _execute(run, program, built, listener, on_card=bool(card))
            return run
        heard = bytearray()
        with _piped(_recording(program.stdin or 0, heard)) as stdin:
            first = replace(program, stdin=stdin)
            run.failure = _execute(run, first, built, listener, on_card=bool(card))
        if any(finding.kind in FINAL_KINDS for finding in run.findings):
            return run
        # Counters come from the optimised build alone.
        second = Run(findings=run.findings)
        quiet = Listener(on_finding=listener.on_finding, on_progress=listener.on_progress)
        with _piped(iter([bytes(heard)])) as stdin:
            failure = _execute(second, replace(program, stdin=stdin), debug_build.result(), quiet)
        run.failure = run.failure or (failure and f"Built with -G: {failure}")
    except CompileError as error:
        if nested := _nested_launch(error.log):
            run.findings.append(nested)
            listener.on_finding(nested)
            return run
        run.failure = error.log
        if "undefined reference to `main'" in error.log:
            run.failure = f"{program.source} has no `main`. An exercise's file is run by `grade`."
    return run


def _execute(
    run: Run, program: Program, built: Build, listener: Listener, *, on_card: bool = False
) -> str | None:
    """Add to `run` what happens. Returns why the program failed, if that is more than a finding."""
    stopped = False

    def on_finding(finding: Finding) -> None:
        nonlocal stopped
        if not stopped and len(distinct([*run.findings, finding])) > len(run.findings):
            run.findings.append(finding)
            listener.on_finding(finding)
        if finding.kind in FINAL_KINDS:
            # No kernel would run from here on, so what the program printed would mislead.
            stopped = True
            worker.kill()

    limits = ProcessLimits(program.seconds + (0 if on_card else _GRACE_SECONDS), timeout=True)
    watching = replace(listener, on_finding=on_finding, on_launch=run.launches.append)
    with Worker(limits, watching, program.stdin) as worker:
        if not on_card:
            user_files = included_files(program.source, program.include_dirs)
            worker.open_simulator(user_files, seconds=program.seconds)
        ending = worker.run_program(built.path, program.arguments)
        if ending.breach == "seconds":
            on_finding(_timeout(program))
    return None if stopped else _why_failed(ending)


def _nested_launch(log: str) -> Finding | None:
    """nvcc asks for a flag here that nobody can pass, and with which the simulator cannot work."""
    found = re.search(
        r"^(.+)\((\d+)\): error: kernel launch from .* separate comp", log, re.MULTILINE
    )
    if found is None:
        return None
    return Finding(
        "unsupported",
        "error",
        found[1],
        line=int(found[2]),
        related_lines=(),
        message="Launching a kernel from a kernel (dynamic parallelism) is not supported.",
        advice="Launch both from the host, or build it yourself for a GPU with `nvcc -rdc=true`.",
    )


def _timeout(program: Program) -> Finding:
    return Finding(
        "timeout",
        "error",
        str(program.source.resolve()),
        line=0,
        related_lines=(),
        message=f"The program did not end within the time limit of {program.seconds:g} s.",
        advice="Look for a loop that never ends, try a smaller size, or raise --timeout.",
    )


def _why_failed(ending: WorkerEndedError) -> str | None:
    if ending.breach == "reader gone" or not (ending.status or ending.breach):
        return None
    return f"The program {ending}." + (" Try a smaller size." if ending.breach else "")


def _recording(descriptor: int, heard: bytearray) -> Iterator[bytes]:
    while descriptor != subprocess.DEVNULL and (data := os.read(descriptor, 1 << 16)):
        heard += data
        yield data


@contextmanager
def _piped(chunks: Iterator[bytes]) -> Iterator[int]:
    """A descriptor that yields the chunks. They come from a thread, as a terminal may never end."""
    read_end, write_end = os.pipe()

    def feed() -> None:
        with suppress(OSError), os.fdopen(write_end, "wb") as pipe:
            for chunk in chunks:
                pipe.write(chunk)
                pipe.flush()

    threading.Thread(target=feed, daemon=True).start()
    try:
        yield read_end
    finally:
        os.close(read_end)
