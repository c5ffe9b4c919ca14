"""Tensor-core instructions. Results are raw fragment registers, so layouts can be read off."""

import itertools
import random
from collections.abc import Iterator, Sequence

from .instruction import Bound, Instruction, assembly, each, expand
from .operands import WARP, Bits, encode, table, width

Shape = tuple[int, int, int]

_SIXTEENS = ((16, 16, 16), (32, 8, 16), (8, 32, 16))
# Operand type: its shapes and its accumulator types.
_WMMA: dict[str, tuple[Sequence[Shape], Sequence[str]]] = {
    "f16": (_SIXTEENS, ("f16", "f32")),
    "bf16": (_SIXTEENS, ("f32",)),
    "s8": (_SIXTEENS, ("s32",)),
    "u8": (_SIXTEENS, ("s32",)),
    "tf32": ([(16, 16, 8)], ("f32",)),
    "f64": ([(8, 8, 4)], ("f64",)),
}
_MMA: dict[str, tuple[Sequence[Shape], Sequence[str]]] = {
    "f16": ([(16, 8, 8), (16, 8, 16)], ("f16", "f32")),
    "bf16": ([(16, 8, 8), (16, 8, 16)], ("f32",)),
    "s8": ([(8, 8, 16), (16, 8, 16), (16, 8, 32)], ("s32",)),
    "u8": ([(16, 8, 32)], ("s32",)),
    "tf32": ([(16, 8, 4), (16, 8, 8)], ("f32",)),
    "f64": ([(8, 8, 4)], ("f64",)),
}
_LAYOUTS = ("row", "col")
_TILE = '"l"(__cvta_generic_to_shared(tile))'


def _name(shape: Shape) -> str:
    return "m{}n{}k{}".format(*shape)


def _registers(matrix: str, shape: Shape, kind: str, wmma: bool = True) -> list[str]:
    m, n, k = shape
    size = max(width(kind), 32)
    if wmma and kind == "f16" and matrix != "c":
        return ["b32"] * 8
    return [f"b{size}"] * (
        {"a": m * k, "b": k * n, "c": m * n}[matrix] * width(kind) // WARP // size
    )


def _vectors(*groups: Sequence[str]) -> list[str]:
    numbers = itertools.count()
    return ["{" + ", ".join(f"%{next(numbers)}" for _ in group) + "}" for group in groups]


def _tile(kind: str, count: int, value: str, name: str = "tile") -> str:
    return (
        f"__shared__ __align__(128) u{width(kind)} {name}[{count}];\n#pragma unroll 1\n"
        f"for (int i = threadIdx.x; i < {count}; i += 32) {name}[i] = {value};\n__syncwarp();\n"
    )


def _element(kind: str, values: str, rng: random.Random) -> int:
    if values == "small":
        return encode(kind, rng.randint(0 if kind == "u8" else -4, 4))
    if kind == "s32":  # Near the limits, where satfinite matters.
        return encode(kind, 2**31 + rng.randint(-40000, 40000))
    return rng.getrandbits(8) if width(kind) == 8 else encode(kind, rng.uniform(-1, 1))


def _inputs(values: str, columns: Sequence[tuple[str, int]]) -> Bits:
    """One warp's rows. A column is an element type, and how many elements are packed into it."""
    rng = random.Random(0)
    return table(
        [
            sum(_element(kind, values, rng) << i * width(kind) for i in range(count))
            for kind, count in columns
        ]
        for _ in range(WARP)
    )


def _rounding(values: str, k: int, result: str, addend: str) -> Bound | None:
    """The manual leaves the order and rounding of the sum open: an ulp of 4 for each term."""
    if values == "small" or result in ("s32", "f64"):
        return None
    ulp = 2**-8 if "f16" in (result, addend) else 2**-21
    return Bound("f16x2" if result == "f16" else "f32", absolute=k * ulp)


def _load(matrix: str, layout: str, shape: Shape, kind: str) -> Instruction:
    """Element i of memory holds `i >> shift`. The inputs are the stride and the shift.

    The first warp's stride is 32, so its elements read as 32 * line + position in the line. The
    second supplies the bits that do not fit an 8-bit element, and the third has another stride.
    """
    opcode = f"wmma.load.{matrix}.sync.aligned.{layout}.{_name(shape)}.shared.{kind}"
    fragment = _registers(matrix, shape, kind)
    n = len(fragment)
    ptx = f"{opcode} {_vectors(fragment)[0]}, [%{n + 1}], %{n};"
    body = _tile(kind, 2048, "i >> in[1]") + assembly(ptx, fragment, ["u32"], _TILE)
    rows = [row for row in ((32, 0), (32, 8), (64, 0)) for _ in range(WARP)]
    return Instruction(opcode, body, table(rows), n)


def _store(layout: str, shape: Shape, kind: str) -> Instruction:
    """Element e of a lane holds `256 * (lane + 1) + e`. Result r is memory's `32 * r + lane`."""
    opcode = f"wmma.store.d.sync.aligned.{layout}.{_name(shape)}.shared.{kind}"
    fragment = _registers("c", shape, kind)
    ptx = f"{opcode} [%{len(fragment)}], {_vectors(fragment)[0]}, 32;"
    body = _tile(kind, 1024, "0") + assembly(ptx, [], fragment, _TILE)
    body += " __syncwarp(); for (int r = 0; r < 32; ++r) out[r] = tile[32 * r + threadIdx.x];"
    packed = 2 if kind == "f16" else 1
    rows = (
        [
            sum(256 * (lane + 1) + packed * r + i << 16 * i for i in range(packed))
            for r in range(len(fragment))
        ]
        for lane in range(WARP)
    )
    return Instruction(opcode, body, table(rows), WARP)


def _product(
    layouts: Sequence[str], shape: Shape, kind: str, result: str, addend: str, suffix: str = ""
) -> Iterator[Instruction]:
    """A lane's inputs are its column of three 32 x 32 tiles, whose corners are A, B and C."""
    types = f"{result}.{addend}" if kind == "f16" else f"{result}.{kind}.{kind}.{addend}"
    opcode = f"wmma.mma.sync.aligned.{'.'.join(layouts)}.{_name(shape)}.{types}{suffix}"
    d = _registers("c", shape, result)
    body, ptx, fragments, addresses = "", "", _vectors(d), []
    matrices = zip("abc", (*layouts, "row"), (kind, kind, addend), strict=True)
    for i, (matrix, layout, element) in enumerate(matrices):
        registers = _registers(matrix, shape, element)
        fragments.append("{" + ", ".join(f"{matrix}{r}" for r in range(len(registers))) + "}")
        addresses.append(f'"l"({matrix})')
        body += _tile(element, 1024, f"in[{32 * i} + i / 32]", matrix)
        ptx += (
            f".reg .{registers[0]} {matrix}<{len(registers)}>; wmma.load.{matrix}.sync.aligned."
            f"{layout}.{_name(shape)}.{element} {fragments[-1]}, [%{len(d) + i}], 32; "
        )
    body += assembly(f"{ptx}{opcode} {', '.join(fragments)};", d, [], *addresses)
    for values in ("small", "random"):
        inputs = _inputs(values, [(kind, 1)] * 64 + [(addend, 1)] * 32)
        bound = _rounding(values, shape[2], result, addend)
        yield Instruction(f"{opcode} {values}", body, inputs, len(d), bound)


def wmma_layout() -> Iterator[Instruction]:
    accumulators: dict[tuple[str, Shape, str], None] = {}
    for kind, (shapes, sums) in _WMMA.items():
        for shape, layout in itertools.product(shapes, _LAYOUTS):
            yield _load("a", layout, shape, kind)
            yield _load("b", layout, shape, kind)
            accumulators |= {(layout, shape, accumulator): None for accumulator in sums}
    for accumulator in accumulators:
        yield _load("c", *accumulator)
        yield _store(*accumulator)


def wmma() -> Iterator[Instruction]:
    for kind, (shapes, sums) in _WMMA.items():
        for shape, accumulator in itertools.product(shapes, sums):
            for layouts in itertools.product(_LAYOUTS, repeat=2):
                yield from _product(layouts, shape, kind, accumulator, accumulator)
    square = _SIXTEENS[0]
    yield from _product(_LAYOUTS, square, "f16", "f32", "f16")
    yield from _product(_LAYOUTS, square, "f16", "f16", "f32")
    yield from _product(_LAYOUTS, square, "s8", "s32", "s32", ".satfinite")


def _mma(shape: Shape, kind: str, accumulator: str) -> Iterator[Instruction]:
    elements = (kind, kind, accumulator)
    a, b, c = (_registers(m, shape, e, wmma=False) for m, e in zip("abc", elements, strict=True))
    columns = [
        (element, width(register) // width(element))
        for element, fragment in zip(elements, (a, b, c), strict=True)
        for register in fragment
    ]
    saturation, other = ("{,.satfinite}", "{s8,u8}") if accumulator == "s32" else ("", kind)
    types = f"{accumulator}.{kind}.{other}.{accumulator}"
    for values in ("small", "random"):
        yield from each(
            f"mma.sync.aligned.{_name(shape)}.row.col{saturation}.{types}",
            " ".join([*c, "=", *a, *b, *c]),
            "OP " + ", ".join(_vectors(c, a, b, c)) + ";",
            label=values,
            inputs=_inputs(values, columns),
            bound=_rounding(values, shape[2], accumulator, accumulator),
        )


def mma() -> Iterator[Instruction]:
    for kind, (shapes, sums) in _MMA.items():
        for shape, accumulator in itertools.product(shapes, sums):
            yield from _mma(shape, kind, accumulator)
    # Elements hold their own index, and a lane's input is the row of eight that it points to.
    rows = table([(lane * step % 64,) for step in (1, 11) for lane in range(WARP)])
    for count in (1, 2, 4):
        for opcode in expand(f"ldmatrix.sync.aligned.m8n8.x{count}{{,.trans}}.shared.b16"):
            fragment = ["b32"] * count
            ptx = f"{opcode} {_vectors(fragment)[0]}, [%{count}];"
            address = '"l"(__cvta_generic_to_shared(tile + 8 * in[0]))'
            body = _tile("b16", 512, "i") + assembly(ptx, fragment, [], address)
            yield Instruction(opcode, body, rows, count)
    pairs = table([(2 * lane | 2 * lane + 1 << 16,) for lane in range(WARP)])
    yield from each("movmatrix.sync.aligned.m8n8.trans.b16", "b32 = b32", inputs=pairs)
