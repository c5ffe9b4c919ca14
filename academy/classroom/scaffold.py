"""Starting an instructor's own exercise, from one that already holds together."""

import re
from pathlib import Path
from string import Template

from academy.course import load_course
from academy.course.loader import NAME
from academy.errors import AcademyError
from academy.problems import problem_names

_TEMPLATES = Path(__file__).with_name("templates") / "exercise"
_FIRST_MODULE = "10-our-exercises"
_LAST_NUMBER = 99


def new_exercise(name: str, root: Path) -> list[Path]:
    """Add it to the last module of the course in `root`. Returns the files made."""
    if not re.fullmatch(NAME, name) or not name[0].isalpha():
        raise AcademyError(f"'{name}' cannot be a name. Use lower-case words, as in row-sums.")
    modules = load_course(root).modules
    taken = [e.name for course in (load_course(), load_course(root)) for e in course.exercises]
    if name in (*taken, *problem_names()):
        raise AcademyError(f"There is an exercise or a problem named '{name}' already.")
    module = root / "lessons" / (modules[-1].name if modules else _FIRST_MODULE)
    number = 1 + max((int(path.name[:2]) for path in module.glob("[0-9][0-9]-*")), default=0)
    if number > _LAST_NUMBER:
        raise AcademyError(f"{module} is full. Start another module beside it.")
    stem, lesson = name.replace("-", "_"), module / f"{number:02}-{name}"
    places = {
        "exercise.toml": lesson / "exercise.toml",
        "lesson.ipynb": lesson / "lesson.ipynb",
        "stub.cu": lesson / f"{stem}.cu",
        "solution.cu": root / "solutions" / module.name / f"{stem}.cu",
        "problem.py": root / "problems" / f"{stem}.py",
    }
    if not modules:
        places["module.toml"] = module / "module.toml"
    for path in places.values():
        if path.exists():
            raise AcademyError(f"{path} is there already. Choose another name.")
    words = {"name": name, "stem": stem, "module": module.name}
    words["class_name"] = name.title().replace("-", "") + "Problem"
    for template, path in places.items():
        text = (_TEMPLATES / f"{template}.in").read_text(encoding="utf-8")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(Template(text).substitute(words), encoding="utf-8")
    return list(places.values())
