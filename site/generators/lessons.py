"""A page for each notebook of the course."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import relpath
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from academy.course import Course, Exercise
from academy.course.model import Module
from academy.errors import AcademyError
from academy.processes.background import in_parallel
from generators.notebooks import as_markdown


@dataclass(frozen=True)
class Lesson:
    module: Module
    #: None for the module's primer.
    exercise: Exercise | None

    @property
    def name(self) -> str:
        return self.exercise.name if self.exercise else "primer"

    @property
    def notebook(self) -> Path:
        return self.exercise.notebook if self.exercise else self.module.primer

    @property
    def uri(self) -> str:
        return f"course/{self.module.name}/{self.name}.md"

    @property
    def download_uri(self) -> str:
        return f"course/{self.module.name}/{self.name}.ipynb"

    def link_from(self, uri: str) -> str:
        return relpath(self.uri, PurePosixPath(uri).parent)


@dataclass(frozen=True)
class Repository:
    """Where the course is on GitHub, which is where Colab opens notebooks from."""

    address: str
    slug: str
    branch: str

    @staticmethod
    def at(address: str | None, branch: str) -> "Repository | None":
        if not address:
            return None
        match = re.fullmatch(r"(https://github\.com/([\w.-]+/[\w.-]+?))(?:\.git)?/?", address)
        if not match:
            raise AcademyError(
                f"ACADEMY_REPOSITORY is '{address}'. Give it as https://github.com/OWNER/NAME, "
                "or leave it unset for a site without Colab links."
            )
        return Repository(match[1], match[2], str(branch))

    def colab(self, lesson: Lesson) -> str:
        path = lesson.notebook.relative_to(lesson.module.primer.parents[2])
        file = quote(f"{self.slug}/blob/{self.branch}/{path}")
        return f"https://colab.research.google.com/github/{file}"


def find(course: Course, only: Sequence[str] = ()) -> list[Lesson]:
    """The lessons that have a notebook, in order; all of them, or those that `only` names."""
    chosen = course.select(only)
    lessons = (Lesson(m, e) for m in course.modules for e in (None, *m.exercises))
    return [
        lesson
        for lesson in lessons
        if lesson.notebook.exists() and (not only or lesson.exercise in chosen)
    ]


def render_all(lessons: Sequence[Lesson], repository: Repository | None) -> Iterator[str]:
    def render(lesson: Lesson) -> str:
        title, _, body = as_markdown(lesson.notebook).partition("\n")
        if not title.startswith("# "):
            raise AcademyError(f"{lesson.notebook} must begin with its title, as in: # Title")
        return "\n\n".join([title, header(lesson, lessons, repository), body])

    return in_parallel(render, lessons)


def header(lesson: Lesson, lessons: Sequence[Lesson], repository: Repository | None) -> str:
    facts, run = ["Primer", "not graded"], ""
    if exercise := lesson.exercise:
        facts = [f"`{exercise.name}`", exercise.track, f"about {exercise.minutes} minutes"]
        if exercise.prerequisites:
            facts.append(f"after {links(exercise.prerequisites, lessons, lesson.uri)}")
        run = f"Run it with `make lab EXERCISE={exercise.name}` · "
    run += f"[Download the notebook]({lesson.name}.ipynb){{ download }}"
    lines = [" · ".join(facts), run]
    if repository:
        install = f"`%pip install git+{repository.address}`"
        lines.append(f"[Open in Colab]({repository.colab(lesson)}), and first run {install}")
    return '<div class="lesson-facts" markdown>\n' + "\n\n".join(lines) + "\n</div>"


def links(names: Sequence[str], lessons: Sequence[Lesson], uri: str) -> str:
    """Exercises' names, each a link from the page at `uri` if its lesson is on the site."""
    pages = {lesson.name: lesson.link_from(uri) for lesson in lessons}
    return ", ".join(f"[{name}]({pages[name]})" if name in pages else name for name in names)
