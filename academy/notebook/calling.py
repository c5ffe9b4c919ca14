"""From a Python call on arrays to the arguments of a problem's entry point."""

import keyword
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from inspect import Parameter, Signature
from typing import Any, Literal

import numpy as np

from academy.errors import AcademyError
from academy.problems.base import Case, KernelProblem, buffers

_LARGEST_SIZE = 2**31 - 1


class ArgumentError(AcademyError, ValueError):
    """An argument has the wrong type, dtype or shape."""


@dataclass(frozen=True)
class ArrayParameter:
    dtype: np.dtype[Any]
    #: The name of the size along each axis.
    axes: tuple[str, ...]
    role: Literal["in", "out", "inout"]


class Calling:
    """A problem's parameters as Python sees them: inputs, optional outputs, keyword scalars."""

    def __init__(self, problem: KernelProblem) -> None:
        # The headline benchmark is the plain operation, so its scalars make the right defaults.
        plain = problem.bench_cases[0]
        # In a call whose sizes all differ, an axis's length tells which size it is.
        names = dict(enumerate(plain.sizes, start=2))
        sample_case = replace(plain, sizes={name: size for size, name in names.items()})
        self._sample = problem.arguments(sample_case, np.random.default_rng(0))
        self._plain = plain
        self.arrays = {
            name: ArrayParameter(b.data.dtype, tuple(names[n] for n in b.data.shape), b.role)
            for name, b in buffers(self._sample).items()
        }
        self.outputs = [name for name, array in self.arrays.items() if array.role != "in"]
        inputs = [name for name in self.arrays if name not in self.outputs]
        positional = Parameter.POSITIONAL_OR_KEYWORD
        self.signature = Signature(
            [Parameter(_spelled(name), positional) for name in inputs]
            + [Parameter(_spelled(name), positional, default=None) for name in self.outputs]
            + [Parameter(n, Parameter.KEYWORD_ONLY, default=v) for n, v in plain.scalars.items()]
        )

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], Case]:
        """The arrays that were given, by name, and the sizes and scalars of the call."""
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(f"The parameters are {self.signature}: {error}.") from None
        bound.apply_defaults()
        given = {name: bound.arguments[_spelled(name)] for name in self.arrays}
        given = {n: a for n, a in given.items() if a is not None or n not in self.outputs}
        scalars = {name: bound.arguments[name] for name in self._plain.scalars}
        for name, value in scalars.items():
            if not isinstance(value, numbers.Real):
                raise ArgumentError(f"`{name}` must be a number, not {type(value).__name__}.")
        return given, Case(self._sizes(given), scalars)

    def shape(self, name: str, case: Case) -> tuple[int, ...]:
        return tuple(case.sizes[axis] for axis in self.arrays[name].axes)

    def in_order(self, arrays: Mapping[str, Any], case: Case) -> dict[str, Any]:
        """The entry point's arguments, with each number in the type that it takes."""
        values: dict[str, Any] = {**case.sizes, **case.scalars}
        return {
            name: type(sample)(values[name]) if name in values else arrays[name]
            for name, sample in self._sample.items()
        }

    def _sizes(self, given: Mapping[str, Any]) -> dict[str, int]:
        sizes: dict[str, int] = {}
        sources: dict[str, str] = {}
        for name, array in given.items():
            self._check_array(name, array)
            axes = self.arrays[name].axes
            has = f"`{_spelled(name)}` has shape {array.shape}"
            wanted = f"({', '.join(axes)}{',' * (len(axes) == 1)})"
            if array.ndim != len(axes):
                raise ArgumentError(f"{has}, but must have shape {wanted}.")
            for axis, size in zip(axes, array.shape, strict=True):
                if not 1 <= size <= _LARGEST_SIZE:
                    raise ArgumentError(f"{has}, but sizes go from 1 to {_LARGEST_SIZE:,}.")
                source = sources.setdefault(axis, _spelled(name))
                if sizes.setdefault(axis, size) != size:
                    raise ArgumentError(
                        f"{has}, but must have shape {wanted}, "
                        f"and `{source}` makes {axis} = {sizes[axis]}."
                    )
        return {name: sizes[name] for name in self._plain.sizes}

    def _check_array(self, name: str, array: Any) -> None:
        dtype, shown = self.arrays[name].dtype, _spelled(name)
        if not (isinstance(array, np.ndarray) or is_cupy(array)):
            kind = type(array).__name__
            raise ArgumentError(f"`{shown}` must be a NumPy or CuPy array, not {kind}.")
        if array.dtype != dtype:
            raise ArgumentError(
                f"`{shown}` holds {array.dtype}, but must hold {dtype}: "
                f'convert it with .astype("{dtype}").'
            )
        if name in self.outputs and not (is_cupy(array) or array.flags.writeable):
            raise ArgumentError(f"`{shown}` is read-only, but the kernel writes to it.")


def is_cupy(array: object) -> bool:
    """Asked of the type's name, because importing CuPy takes a second where it is possible."""
    return type(array).__module__.partition(".")[0] == "cupy"


def _spelled(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name
