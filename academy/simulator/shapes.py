"""A shared array's extents, read off its declaration, since an optimised build keeps only its size.

They serve messages and pictures alone, and are used only where they account for that size.
"""

import ast
import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress

_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
}
_ELEMENT_SIZES = (1, 2, 4, 8, 16)


def declared_shape(text: str, name: str, size: int) -> tuple[int, ...]:
    """Empty unless the source leaves exactly one possibility."""
    shapes = set()
    for extents in re.findall(rf"__shared__[^;]*?\b{re.escape(name)}((?:\s*\[[^\]]+\])+)", text):
        with suppress(SyntaxError, ValueError, ZeroDivisionError, RecursionError):
            shape = tuple(_evaluate(text, each) for each in re.findall(r"\[([^\]]+)\]", extents))
            if any(math.prod(shape) * element == size for element in _ELEMENT_SIZES):
                shapes.add(shape)
    return shapes.pop() if len(shapes) == 1 else ()


def _evaluate(text: str, expression: str) -> int:
    """Arithmetic on numbers, and on constants that the source defines once."""
    match ast.parse(expression.strip(), mode="eval").body:
        case ast.Constant(int(value)):
            return value
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](*(_evaluate(text, ast.unparse(x)) for x in (left, right)))
        case ast.Name(name):
            start = rf"#\s*define\s+{name}\s|\bconst(?:expr)?\b[^;(]*\b{name}\s*="
            (definition,) = re.findall(rf"(?:{start})((?:(?!//)[^;,\n])+)", text)
            return _evaluate(text, definition)
    raise ValueError(expression)
