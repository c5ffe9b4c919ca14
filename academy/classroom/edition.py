"""A student edition: a working copy with the chosen lessons, and without their solutions."""

import ast
import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from academy.classroom.assignment import Assignment
from academy.classroom.copies import PROGRAM, checkout, files_under
from academy.course import Course, Exercise, include_dir
from academy.course.content import own_course_dir
from academy.course.files import read_text
from academy.errors import AcademyError
from academy.grading.includes import included_names

_SET_UP = ("Makefile", "tools/setup.sh", "tools/setup_venv.py")
_README = Path(__file__).with_name("templates") / "edition.md"
_RUNS_A_SOLUTION = re.compile(r"solution=True|academy\.(solution|roofline)\(|\btensorcraft_ops\b")
_LEFT_OUT = "*A cell that uses a reference solution is left out of this edition.*"


def export(course: Course, assignment: Assignment, out: Path, *, with_file: bool) -> list[str]:
    """Returns the exercises whose solutions had to stay, because a chosen one includes them."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise AcademyError(f"{out} is there already. Name a new or empty folder.")
    exercises, root = assignment.exercises, checkout()
    headers = _headers_for(exercises)
    files = dict(files_under(root, *PROGRAM, *_SET_UP))
    files |= {header.relative_to(root).as_posix(): header for header in headers}
    for exercise in exercises:
        folder = exercise.stub.parent
        parts = (folder, folder.with_name("module.toml"), folder.with_name("primer.ipynb"))
        top = folder.parents[2]
        files |= files_under(top, *(str(part.relative_to(top)) for part in parts))
    if own := own_course_dir():
        problems = files_under(own, "problems")
        files["academy/problems/course/__init__.py"] = root / "academy" / "py.typed"
        files |= {f"academy/problems/course/{file.name}": file for _, file in problems}
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        edition = Path(scratch, "edition")
        for name, file in (files | {"README.md": _README}).items():
            (edition / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, edition / name)
            if file.suffix == ".ipynb":
                (edition / name).write_text(without_solutions(file, headers), encoding="utf-8")
        if with_file:
            (edition / "assignment.toml").write_text(assignment.to_toml(hidden=False), "utf-8")
        edition.replace(out)
    return [exercise.name for exercise in course.exercises if exercise.solution in headers]


def without_solutions(notebook: Path, headers: set[Path]) -> str:
    """The notebook without cells that need what the edition lacks, or what those cells define."""
    document = json.loads(read_text(notebook))
    lost: set[str] = set()
    cells = []
    for cell in document["cells"]:
        code = "".join(cell["source"]) if cell["cell_type"] == "code" else ""
        used, defined = _names(code)
        lacking = set(_shipped_headers(code.encode())) - headers
        if _RUNS_A_SOLUTION.search(code) or lacking or used & lost:
            lost |= defined
            if "academy.solution(" not in code:
                note = {"cell_type": "markdown", "source": [_LEFT_OUT], "metadata": {}}
                cells.append(note | {key: cell[key] for key in cell.keys() & {"id"}})
        else:
            lost -= defined
            cells.append(cell)
    return json.dumps(document | {"cells": cells}, indent=1, ensure_ascii=False) + "\n"


def _names(code: str) -> tuple[set[str], set[str]]:
    """Those that a cell takes from earlier cells, and those that it defines."""
    if code.startswith("%%"):
        return set(), set(code.partition("\n")[0].split()[1:2])
    used, defined = set(), set()
    for statement in ast.parse(re.sub(r"(?m)^(\s*)[%!].*", r"\1pass", code)).body:
        nodes = list(ast.walk(statement))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        used |= {name.id for name in names if isinstance(name.ctx, ast.Load)} - defined
        defined |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        defined |= {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
        defined |= {n.asname or n.name for n in nodes if isinstance(n, ast.alias)}
    return used, defined


def _headers_for(exercises: list[Exercise]) -> set[Path]:
    """All that their answers may include."""
    uses = {"cuda_academy", *(use for exercise in exercises for use in exercise.uses)}
    headers = [file for _, file in files_under(include_dir(), *sorted(uses))]
    for header in headers:
        headers += set(_shipped_headers(header.read_bytes())) - set(headers)
    return set(headers)


def _shipped_headers(code: bytes) -> Iterator[Path]:
    return (path for name in included_names(code) if (path := include_dir() / name).is_file())
