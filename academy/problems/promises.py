"""What a stub promises about its arguments, and so what an answer may assume."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Promise:
    #: It continues "The exercise promises that ...".
    words: str
    #: Its parameters are named after the sizes, scalars and input arrays that it looks at.
    holds: Callable[..., object]
    #: Those names, where the parameters have others.
    about: tuple[str, ...] = ()

    def is_broken_by(self, values: Mapping[str, Any]) -> bool:
        """False while a value is unknown, as an array is before its case is drawn."""
        names = self.about or tuple(inspect.signature(self.holds).parameters)
        return values.keys() >= set(names) and not self.holds(*(values[name] for name in names))


def one_of(name: str, *choices: int) -> Promise:
    words = f"{name} is {', '.join(map(str, choices[:-1]))} or {choices[-1]}"
    return Promise(words, lambda value: value in choices, (name,))


def multiple_of(name: str, step: int) -> Promise:
    return Promise(f"{name} is a multiple of {step}", lambda value: value % step == 0, (name,))


def at_most(name: str, limit: int) -> Promise:
    return Promise(f"{name} is at most {limit:,}", lambda value: value <= limit, (name,))


def at_least(name: str, limit: int) -> Promise:
    return Promise(f"{name} is at least {limit:,}", lambda value: value >= limit, (name,))
