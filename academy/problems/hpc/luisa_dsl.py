"""Inking the edges of a picture, in a Luisa Kernel."""

from collections.abc import Iterator
from types import MappingProxyType
from typing import Literal

import numpy as np

from academy.problems.base import EPSILON, Arguments, Array, Buffer, Case, Expected, Mistake
from academy.problems.hosted import LuisaProblem
from academy.problems.values import as_float64, poisoned

_LUMINANCE = (0.2126, 0.7152, 0.0722)
_DISCS = 14


def _inked(
    source: Array,
    strength: Array,
    beyond: Literal["edge", "constant", "wrap"] = "edge",
    weights: tuple[float, ...] = _LUMINANCE,
    darkest: float = 1,
    channels: int = 3,
) -> Array:
    light = np.pad(source[..., :3] @ weights, 1, mode=beyond)
    slope = np.hypot(light[1:-1, 2:] - light[1:-1, :-2], light[2:, 1:-1] - light[:-2, 1:-1])
    target = source.copy()
    target[..., :channels] *= 1 - np.minimum(strength * slope, darkest)[..., None]
    return target


def _discs(rng: np.random.Generator, height: int, width: int) -> Array:
    y, x = np.mgrid[:height, :width] / height
    picture = np.stack([0.9 - 0.3 * y, 0.9 - 0.1 * x, np.full_like(x, 0.95), np.ones_like(x)], -1)
    for across, down, size in rng.random((_DISCS, 3)):
        inside = np.hypot(x - across * width / height, y - down) < 0.08 + 0.15 * size
        picture[inside, :3] = rng.uniform(0.15, 1, 3)
    return picture


class LuisaDsl(LuisaProblem):
    name = "luisa-dsl"
    signature = "@func\ndef ink(source, target, strength): ..."
    terms = MappingProxyType(
        {
            "Correctness": "On Luisa's CPU back end, the image matches NumPy's for fresh random "
            "pictures from one pixel up, and the Kernel calls a Callable."
        }
    )
    kernel, shown = "ink", "target"
    cases = (
        *(
            Case({"width": width, "height": height}, {"strength": strength})
            for width, height, strength in (
                (1, 1, 1),
                (5, 3, 0.5),
                (1, 9, 1.5),
                (32, 32, 4),
                (32, 32, 0.25),
                (37, 1031, 2),
                (1031, 37, 2),
            )
        ),
        Case({"width": 320, "height": 180}, {"strength": 8}, "discs"),
    )
    budget_case = cases[0]

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        shape = case.sizes["height"], case.sizes["width"]
        pixels = _discs(rng, *shape) if case.variant else rng.uniform(0.1, 1, (*shape, 4))
        return {
            "source": Buffer(pixels.astype(np.float32)),
            "target": poisoned(*shape, 4),
            "strength": np.float32(case.scalars["strength"]),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        source, strength = as_float64(arguments, "source", "strength")
        # A luminance is at most 1 and errs by about two roundings, which `strength` magnifies.
        tolerance = np.full_like(source, EPSILON * (4 + 16 * strength))
        return {"target": Expected(_inked(source, strength), tolerance)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        source, strength = as_float64(arguments, "source", "strength")
        slips = {
            "a read outside the image gives black: clamp the position, as signed integers": _inked(
                source, strength, "constant"
            ),
            "positions wrap round the image instead of stopping at its edge": _inked(
                source, strength, "wrap"
            ),
            "the luminance is the plain mean of red, green and blue": _inked(
                source, strength, weights=(1 / 3,) * 3
            ),
            "the darkness is not capped at 1": _inked(source, strength, darkest=np.inf),
            "the alpha is darkened too": _inked(source, strength, channels=4),
            "the source is copied with no ink": source,
        }
        for description, value in slips.items():
            yield Mistake("target", value, description)
