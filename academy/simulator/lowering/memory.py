"""Loads, stores, atomics, fences and asynchronous copies."""

from academy.simulator.layout import PARAMETER_WINDOW, Space
from academy.simulator.lowering.code import Code, Operation, type_of, untyped
from academy.simulator.lowering.table import FLOATS, INTEGERS, rule
from academy.simulator.ptx.statements import Statement, items
from academy.simulator.ptx.syntax import TYPE_BYTES, parse_integer

_SPACES = {
    "global": Space.GLOBAL,
    "shared": Space.SHARED,
    "shared::cta": Space.SHARED,
    "local": Space.LOCAL,
    "const": Space.CONSTANT,
    "param": Space.PARAMETER,
}
SPACES = " ".join(_SPACES)
#: As core/ordering.hpp numbers them. An atomic that states no order is `atomic`.
_ORDERS = ("weak", "volatile", "atomic", "relaxed", "acquire", "release", "acq_rel")
ORDERING = f"{' '.join(_ORDERS)} cta gpu sys"
#: Hints to caches, of which there are none here.
_HINTS = (
    "ca cg cs lu cv wb wt nc L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last "
    "L1::no_allocate L2::64B L2::128B L2::256B L2::cache_hint L2::evict_last L2::evict_normal"
)
_ACCESS = f"{INTEGERS} {FLOATS} {SPACES} {ORDERING} {_HINTS} v2 v4"
_UPDATES = ("add", "and", "or", "xor", "cas", "exch", "inc", "dec", "min", "max")


def access_mode(s: Statement, element: int, order: str = "weak", *, signed: bool = False) -> int:
    """The bits that core/bounds.cpp unpacks."""
    space = _SPACES.get(s.choice(*_SPACES) or "", Space.GENERIC)
    ordering = _ORDERS.index(s.choice(*_ORDERS) or order)
    return space | ordering << 3 | s.has("cta") << 6 | signed << 7 | element << 8


def emit_access(
    code: Code, name: str, address: str, results: list[int], values: list[int], mode: int
) -> Operation:
    base, offset = code.address(address)
    operation = code.emit(name, results, [base, *values])
    operation.mode, operation.offset = mode, offset
    return operation


@rule("ld ldu", _ACCESS)
def load(code: Code, s: Statement) -> None:
    kind = type_of(s)
    size, results = TYPE_BYTES[kind], [code.result(each) for each in items(s.operands[0])]
    offset = code.address(s.operands[1])[1] - PARAMETER_WINDOW
    is_argument = s.has("param") and 0 <= offset < 2**16
    if is_argument and size >= 4 and all(code.register_bytes[each] == size for each in results):
        for i, result in enumerate(results):
            code.emit(f"argument.{untyped(kind)}", [result]).offset = offset + i * size
    else:
        mode = access_mode(s, size, signed=kind[0] == "s")
        emit_access(code, "ld", s.operands[1], results, [], mode)


@rule("st", _ACCESS)
def store(code: Code, s: Statement) -> None:
    kind = type_of(s)
    values = [code.any_source(each, kind) for each in items(s.operands[1])]
    emit_access(code, "st", s.operands[0], [], values, access_mode(s, TYPE_BYTES[kind]))


@rule(
    "atom red", f"{INTEGERS} {FLOATS} {SPACES} {ORDERING} {' '.join(_UPDATES)} noftz L2::cache_hint"
)
def atomic(code: Code, s: Statement) -> None:
    kind, update = type_of(s), s.choice(*_UPDATES)
    address, *values = s.operands[1:] if s.opcode == "atom" else s.operands
    # nvcc writes `atom` even where nobody reads the old value, and then it observes nothing.
    observed = s.opcode == "atom" and (s.operands[0] in code.read or s.has("acquire", "acq_rel"))
    results = [code.result(s.operands[0])] if observed else []
    is_float = kind in FLOATS.split()
    name = f"atom.{update}.{kind if is_float or update in ('min', 'max') else 'b' + kind[1:]}"
    if kind in ("f32", "f64") and s.has("shared", "shared::cta"):
        name = f"atom.{update}.shared.{kind}"  # Denormals and NaNs fare differently there.
    sources = code.sources(values[: 2 if update == "cas" else 1], kind)
    mode = access_mode(s, TYPE_BYTES[kind], "atomic")
    emit_access(code, name, address, results, sources, mode).flops = is_float


@rule("membar fence", "cta gl gpu sys sc acq_rel acquire release")
def fence(code: Code, s: Statement) -> None:
    code.emit("fence").mode = s.has("cta")


@rule("prefetch prefetchu applypriority discard", f"global local L1 L2 {_HINTS}")
def cache_hint(code: Code, s: Statement) -> None:
    """There is no cache to tell."""


@rule("cp", "async commit_group wait_group wait_all")
def copy_groups(code: Code, s: Statement) -> None:
    if not s.has("wait_group"):
        code.emit("cp.async.commit")
    if not s.has("commit_group"):
        code.emit("cp.async.wait").offset = parse_integer(s.operands[0]) if s.operands else 0


@rule("cp", f"async shared shared::cta global {_HINTS}")
def copy_async(code: Code, s: Statement) -> None:
    target, source, size_text, *rest = s.operands[: -1 if s.has("L2::cache_hint") else None]
    size = parse_integer(size_text)
    wanted = code.any_source(rest[0], "u32") if rest else code.constant(size)
    if code.register_bytes[wanted] == 1:  # A predicate, which says to read nothing.
        wanted = code.compute("selp.b32", 4, code.constant(0), code.constant(size), wanted)
    base, offset = code.address(source)
    if offset:
        base = code.compute("add.b64", 8, base, code.constant(offset, 8))
    emit_access(code, "cp.async", target, [], [base, wanted], access_mode(s, size))
