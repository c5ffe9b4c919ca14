"""A program that squares its arguments on the GPU."""

from collections.abc import Sequence

import numpy as np

from academy.problems.base import Case, ProgramProblem

_DEFAULT = range(1, 9)
_LARGEST = 40_000


class _CommandLine(Case):
    @property
    def opening(self) -> str:
        count = self.sizes["arguments"]
        return f"Run with {count:,} numbers as arguments" if count else "Run with no arguments"


class Squares(ProgramProblem):
    name = "squares"
    cases = tuple(_CommandLine({"arguments": count}) for count in (0, 3, 1000))
    debug_cases = cases[1:2]

    def arguments(self, case: Case, rng: np.random.Generator) -> list[str]:
        values = rng.integers(-_LARGEST, _LARGEST, case.sizes["arguments"], endpoint=True)
        return [str(value) for value in values]

    def expected(self, arguments: Sequence[str]) -> list[str]:
        values = [int(argument) for argument in arguments] or _DEFAULT
        return ["Hello from the GPU!", *(f"{x} squared is {x * x}" for x in values)]

    def traffic(self, case: Case) -> int:
        return 4 * (case.sizes["arguments"] or len(_DEFAULT))
