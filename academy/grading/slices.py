"""Judging a large result by the reference for a few rows or columns at a time.

This can only acquit. What it does not is left to the whole reference, which also gives the message.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from academy.arrays import Arguments, Array, buffers
from academy.grading.compare import Trial, compare
from academy.problems.base import Case, KernelProblem

#: The reference's temporaries for so many elements stay in the CPU's cache.
_SLICE_ELEMENTS = 1 << 17


@dataclass(frozen=True)
class Result:
    """What a call was given and what it left. `judged` is as in `compare`."""

    problem: KernelProblem
    case: Case
    arguments: Arguments
    arrays: Mapping[str, Array]
    judged: Mapping[str, Array] | None = None

    def is_right_in_slices(self) -> bool:
        if not self.problem.independent_axes:
            return False
        try:
            return self._is_right_where_judged() if self.judged else self._is_right_throughout()
        except (ValueError, LookupError):
            # A subclass may have arrays of which the axes that it inherits know nothing.
            return False

    def _is_right_throughout(self) -> bool:
        axes = self.problem.independent_axes[0]
        name = max(axes, key=lambda name: self.arrays[name].size)
        length = self.arrays[name].shape[axes[name]]
        step = max(1, _SLICE_ELEMENTS * length // self.arrays[name].size)
        parts = (self._at(axes, slice(start, start + step)) for start in range(0, length, step))
        return all(part._is_right() for part in parts)

    def _is_right_where_judged(self) -> bool:
        part = self
        for axes in self.problem.independent_axes:
            marks = [np.moveaxis(m, axes[name], 0) for name, m in (part.judged or {}).items()]
            hit = np.any([m.reshape(len(m), -1).any(axis=1) for m in marks], axis=0)
            part = part._at(axes, np.flatnonzero(hit))
        return part._is_right()

    def _at(self, axes: Mapping[str, int], indices: slice | Array) -> "Result":
        def cut(name: str, array: Array) -> Array:
            return array[(*[slice(None)] * axes[name], indices)] if name in axes else array

        given = buffers(self.arguments)
        narrowed = {name: replace(b, data=cut(name, b.data)) for name, b in given.items()}
        return replace(
            self,
            arguments={**self.arguments, **narrowed},
            arrays={name: cut(name, array) for name, array in self.arrays.items()},
            judged=self.judged and {name: cut(name, m) for name, m in self.judged.items()},
        )

    def _is_right(self) -> bool:
        expected = self.problem.expected(self.arguments)
        trial = Trial(self.problem, self.case, self.arguments, expected)
        return not compare(trial, self.arrays, self.judged)
