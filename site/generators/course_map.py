"""The course at a glance, from the exercises' own descriptions."""

from collections.abc import Sequence

from academy.course import Course, Exercise
from academy.course.model import Module
from generators.embedding import text
from generators.lessons import Lesson, links

_PAGE = "course/index.md"


def tables(course: Course, lessons: Sequence[Lesson]) -> str:
    parts = []
    for module in course.modules:
        parts += [
            f"## {module.number} · {text(module.title)} {{ #module-{module.number} }}",
            f"{text(module.summary)} {_effort(module)}.",
        ]
        if (primer := Lesson(module, None)) in lessons:
            parts.append(f"Begin with [the primer]({primer.link_from(_PAGE)}). It is not graded.")
        steps = "\n".join(_step(Lesson(module, e), e, lessons) for e in module.exercises)
        parts.append(f'<div class="steps" markdown>\n\n{steps}\n\n</div>')
    return "\n\n".join(parts)


def cards(course: Course) -> str:
    return "\n".join(
        f"- **[{module.number} · {text(module.title)}]({_PAGE}#module-{module.number})**  \n"
        f"  {text(module.summary)} {_effort(module)}."
        for module in course.modules
    )


def _effort(module: Module) -> str:
    hours = sum(exercise.minutes for exercise in module.exercises) / 60
    return f"{len(module.exercises)} exercises, about {max(1, round(hours))} hours"


def _step(lesson: Lesson, exercise: Exercise, lessons: Sequence[Lesson]) -> str:
    title = text(exercise.title)
    if lesson in lessons:
        title = f"[{title}]({lesson.link_from(_PAGE)})"
    facts = [f"`{exercise.name}`", f"{exercise.minutes} min", exercise.track]
    if exercise.prerequisites:
        facts.append(f"after {links(exercise.prerequisites, lessons, _PAGE)}")
    if exercise.needs:
        facts.append(f"needs {text(', '.join(exercise.needs))}")
    return f"1. **{title}**<br>{text(exercise.summary)}<br><small>{' · '.join(facts)}</small>"
