"""Branches, calls and barriers."""

from academy.simulator.lowering.code import Code
from academy.simulator.lowering.memory import ORDERING, SPACES, access_mode, emit_access
from academy.simulator.lowering.table import rule
from academy.simulator.ptx.statements import Statement, items
from academy.simulator.ptx.syntax import UnsupportedError

#: What a device function can ask of Python; see runtime/services.py.
SERVICES = ("printf", "assert", "malloc", "free")
_ALIGNED, _BARRIER_MODES = 1, {"arrive": 2, "popc": 4, "and": 8, "or": 16}


@rule("bra", "uni")
def branch(code: Code, s: Statement) -> None:
    code.emit("bra").offset = s.scope.label(s.operands[0])


@rule("brx", "idx uni", steers=True)
def indexed_branch(code: Code, s: Statement) -> None:
    operation = code.emit("brx", [], [code.source(s.operands[0], "u32")])
    operation.data = [s.scope.label(name) for name in s.scope.table(s.operands[1])]
    operation.mode = len(operation.data)


@rule("ret exit trap", "uni", steers=True)
def finish(code: Code, s: Statement) -> None:
    code.emit(s.opcode)


@rule("nanosleep", "u32")
def sleep(code: Code, s: Statement) -> None:
    code.emit(s.opcode)


@rule("call", "uni", steers=True)
def call(code: Code, s: Statement) -> None:
    returned, target, *rest = s.operands if s.operands[0][0] == "(" else ("()", *s.operands)
    results, arguments = items(returned), items(rest[0]) if rest and rest[0][0] == "(" else []
    objects = []
    for name in (*results, *arguments):
        variable = s.scope.variable(name)
        if variable is None or variable.space != "param":
            raise UnsupportedError("a PTX call that passes registers")
        objects.append(code.frame.index(variable))
    operation = code.emit("call", [], [code.source(target, "u64")])
    operation.data = [len(results), len(arguments), *objects]


@rule("service", " ".join(SERVICES))
def service(code: Code, s: Statement) -> None:
    sources = code.sources(s.operands[1:], "b64")
    operation = code.emit("service", [code.result(s.operands[0])], sources)
    operation.mode = SERVICES.index(s.modifiers[0])


@rule("bar barrier", f"cta sync aligned red u32 pred {' '.join(_BARRIER_MODES)}", steers=True)
def block_barrier(code: Code, s: Statement) -> None:
    operands = list(s.operands)
    results = [code.result(operands.pop(0))] if s.has("red") else []
    vote = [code.source(operands.pop(), "pred")] if s.has("red") else []
    number, threads = code.sources([*operands, "0"][:2], "u32")
    mode = sum(_BARRIER_MODES.get(modifier, 0) for modifier in s.modifiers)
    aligned = s.opcode == "bar" or s.has("aligned")
    code.emit("barrier", results, [number, threads, *vote]).mode = mode | _ALIGNED * aligned


_MBARRIER = f"b64 {SPACES} {ORDERING}"


@rule("mbarrier", f"inval {_MBARRIER}")
def end_mbarrier(code: Code, s: Statement) -> None:
    """Not an access: libcu++ ends its barriers without ordering that after every lane's use."""


@rule("mbarrier", f"init {_MBARRIER}")
def start_mbarrier(code: Code, s: Statement) -> None:
    count = code.source(s.operands[1], "u32")
    emit_access(code, "mbarrier.init", s.operands[0], [], [count], access_mode(s, 8))


@rule("mbarrier", f"arrive arrive_drop noComplete {_MBARRIER}")
def arrive(code: Code, s: Statement) -> None:
    count = code.source(s.operands[2] if s.operands[2:] else "1", "u32")
    dropped = count if s.has("arrive_drop") else code.constant(0)
    token = code.result(s.operands[0])
    mode = access_mode(s, 8, "relaxed")
    emit_access(code, "mbarrier.arrive", s.operands[1], [token], [count, dropped], mode)


@rule("mbarrier", f"test_wait parity {_MBARRIER}")
def test_phase(code: Code, s: Statement) -> None:
    name, kind = ("mbarrier.test.parity", "u32") if s.has("parity") else ("mbarrier.test", "b64")
    results, asked = [code.result(s.operands[0])], code.source(s.operands[2], kind)
    emit_access(code, name, s.operands[1], results, [asked], access_mode(s, 8, "relaxed"))


@rule("mbarrier", "pending_count b64")
def pending_count(code: Code, s: Statement) -> None:
    code.assign(s.operands[0], code.source(s.operands[1], "b32"))


@rule("cp", f"async mbarrier arrive noinc {_MBARRIER}")
def arrive_after_copies(code: Code, s: Statement) -> None:
    arrivals, mode = code.constant(s.has("noinc")), access_mode(s, 8, "relaxed")
    emit_access(code, "mbarrier.track_copies", s.operands[0], [], [arrivals], mode)
