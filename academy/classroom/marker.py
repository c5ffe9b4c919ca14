"""The process that grades one job. It is trusted; the compiler and the workers under it are not."""

import json
import os
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from academy.backends import choose_backend
from academy.classroom.fingerprints import fingerprint
from academy.classroom.job import TROUBLE_STATUS
from academy.classroom.private_cache import prepare_sandbox
from academy.course import load_course
from academy.course.content import COURSE_VARIABLE
from academy.errors import AcademyError, MachineError, machine_trouble
from academy.grading import grade_exercise
from academy.processes.background import use_one_core
from academy.processes.sandbox import confined
from academy.toolchain import cache


def mark(folder: Path) -> dict[str, Any]:
    request = json.loads((folder / "request.json").read_text())
    os.environ[COURSE_VARIABLE] = str(folder / "course") if request["course"] else ""
    if request["card"] is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = request["card"]
    hidden = tuple(tuple(map(tuple, case)) for case in request["hidden_cases"])
    exercise = replace(load_course().exercise(request["exercise"]), hidden_cases=hidden)
    if fingerprint(exercise) != request["fingerprint"]:
        raise AcademyError(
            f"{os.uname().nodename} has another version of the grader or of {exercise.name}. "
            "Install the same one on every machine."
        )
    card = choose_backend(request["backend"]).card
    turn = _turn_on_card() if card else nullcontext()
    source = folder / "hand-in" / request["sources"][0]
    use_one_core()
    sandbox = prepare_sandbox(exercise, card, folder, isolated=request["isolated"])
    try:
        with turn, confined(sandbox):
            verdict = grade_exercise(
                exercise, source, backend=request["backend"], seed=request["seed"]
            )
    except AcademyError as error:
        return {"trouble": str(error)}
    if verdict.trouble:
        raise MachineError(verdict.trouble)
    # Where this job happened to run is no part of the verdict.
    here = json.dumps(f"{folder}/hand-in/").strip('"')
    return {"verdict": json.loads(json.dumps(verdict.to_json()).replace(here, ""))}


def _turn_on_card() -> AbstractContextManager[object]:
    """Two workers that were given the same card by mistake then take turns."""
    name = cache.digest(os.uname().nodename, os.environ.get("CUDA_VISIBLE_DEVICES"))
    return FileLock(cache.cache_dir() / f"class-{name}.lock")


def main() -> None:
    folder = Path(sys.argv[1])
    try:
        with machine_trouble():
            (folder / "result.json").write_text(json.dumps(mark(folder)))
    except MachineError as error:
        print(error, file=sys.stderr)
        sys.exit(TROUBLE_STATUS)
    except AcademyError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
