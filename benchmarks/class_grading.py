"""Hand-ins a minute on one worker and on two, and the client's memory for 50 and 500 hand-ins.

Each hand-in is the solution to first-kernel with a comment of its own, so that all are graded.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from academy.course import load_course

EXERCISE = load_course().exercise("first-kernel")


def grade(students: int, workers: int, text: str) -> tuple[float, int]:
    """The command's seconds, and the most memory that its own process held."""
    with tempfile.TemporaryDirectory() as name:
        for number in range(students):
            file = Path(name, "class", f"student {number}", EXERCISE.stub.name)
            file.parent.mkdir(parents=True)
            file.write_text(f"{text}// {number}\n")
        command = [
            sys.executable,
            "-m",
            "academy",
            "class",
            "grade",
            f"{name}/class",
            EXERCISE.name,
        ]
        command += ["--out", f"{name}/out", "--backend", "sim", "--jobs", str(workers)]
        start, peak = time.perf_counter(), 0
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            client = psutil.Process(process.pid)
            while process.poll() is None:
                peak = max(peak, client.memory_info().rss)
                time.sleep(0.1)
        if process.returncode:
            sys.exit("The command failed.")
        return time.perf_counter() - start, peak


def speed() -> None:
    students, text = 20, EXERCISE.solution.read_text()
    grade(1, 1, text)
    one, two = (60 * students / grade(students, workers, text)[0] for workers in (1, 2))
    print(f"Hand-ins a minute: {one:.1f} on one worker, {two:.1f} on two: {two / one:.2f}×")


def memory() -> None:
    # Large files and long messages, which are what a client could hoard, and which fail quickly.
    text = f"#error {'no ' * 1000}\n" + "// padding\n" * 20_000
    for students in (50, 500):
        peak = grade(students, len(os.sched_getaffinity(0)), text)[1]
        print(f"The client's peak memory for {students} hand-ins: {peak / 2**20:.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["speed", "memory"])
    chosen = parser.parse_args().part
    for part in (speed, memory):
        if chosen in (None, part.__name__):
            part()
