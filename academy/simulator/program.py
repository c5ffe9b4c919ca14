"""Links PTX modules on demand: a kernel's first launch lowers it and all that it can reach."""

import math
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property

from academy.simulator import card
from academy.simulator.allocations import Allocation, Allocations, Kind
from academy.simulator.declarations import declared_shape, parameter_names
from academy.simulator.layout import CODE_WINDOW, SHARED_SPACING, Described, round_up, spaced
from academy.simulator.lowering import Lowered, lower_function
from academy.simulator.lowering.code import RESERVED_SHARED
from academy.simulator.names import demangle, variable_name
from academy.simulator.native import U32, core
from academy.simulator.ptx.builtins import BUILTINS
from academy.simulator.ptx.debug_info import DebugVariable, debug_variables
from academy.simulator.ptx.module import parse_module
from academy.simulator.ptx.statements import Chain
from academy.simulator.ptx.syntax import (
    TYPE_BYTES,
    UnsupportedError,
    Variable,
    is_number,
    parse_bits,
)
from academy.simulator.sources import NOWHERE, Line, Sources
from academy.toolchain import Resources, ptx_resources

DYNAMIC_SLOT, RESERVED_SLOT = 1, 2
_SHARED_SLOTS = 2**32 // SHARED_SPACING
_POINTER = re.compile(r"(?:0[xX]([fF0]+)\()?(?:generic\()?([\w$]+)\)?(?:\s*\+\s*(\d+))?\)?")


@dataclass(eq=False)
class Function:
    id: int
    module: "Module"
    name: str
    lowered: Lowered | None = None
    callees: set["Function"] = field(default_factory=set)
    #: The address and size of each shared array that it names.
    shared: dict[int, int] = field(default_factory=dict)
    #: The `extern __shared__` arrays that it names.
    dynamic_symbols: set[str] = field(default_factory=set)


class Program:
    """What all loaded modules share."""

    def __init__(self, allocations: Allocations, sources: Sources) -> None:
        self.allocations = allocations
        self.sources = sources
        self.functions: list[Function] = []
        self.locals: list[Described] = []
        #: Entered while code is parsed, lowered or assembled, which is none of the user's doing.
        self.preparing: Callable[[], AbstractContextManager[object]] = nullcontext

    def lines_at(self, site: int) -> list[Line]:
        """The source lines of an instruction and of the calls that led to it, innermost first."""
        lines = []
        while site:
            function, index, site = self.describe(site)
            assert function.lowered
            module, chains = function.module, function.lowered.chains
            lines += module.lines(chains[index])
            if module.is_debug and not self.sources.choose(module.lines(chains[index])):
                # -G does not say where it inlined a header's code: at the user's last line before.
                earlier = map(module.lines, reversed(dict.fromkeys(chains[:index])))
                lines += next(filter(self.sources.choose, earlier), [])
        return lines

    def describe(self, site: int) -> tuple[Function, int, int]:
        """The function, the operation's index in it, and the site of the call."""
        answer = (U32 * 3)()
        core().sim_describe_site(site, answer)
        return self.functions[answer[0]], answer[1], answer[2]


class Module:
    def __init__(self, program: Program, ptx: str) -> None:
        self.program = program
        self.ptx = ptx
        with program.preparing():
            self.outline = parse_module(ptx)
        #: The user's lines that have a row of counters.
        self.rows: dict[Line, int] = {NOWHERE: 0}
        self.shared_arrays = {RESERVED_SLOT: Described("", card.SHARED_RESERVED)}
        self._rows_by_chain: dict[Chain, int] = {}
        self._positions: dict[Chain, int] = {}
        self._functions: dict[str, Function] = {}
        self._variables: dict[Variable, Allocation] = {}
        self._shared_addresses: dict[Variable, int] = {}
        self._pending: list[str] = []
        self._current = Function(-1, self, "")
        self._packed = 0

    @cached_property
    def debug(self) -> dict[str, list[DebugVariable]]:
        return debug_variables(self.outline.sections)

    @cached_property
    def text(self) -> str:
        return self.program.sources.text(self.outline.files.values())

    @property
    def is_debug(self) -> bool:
        return ".debug_info" in self.outline.sections

    def lines(self, chain: Chain) -> list[Line]:
        return [Line(self.outline.files.get(each.file, ""), each.line) for each in chain]

    def link(self, name: str) -> Function:
        function = self._declare(name)
        self._packed = 0
        self._lower_pending()
        return function

    def variable(self, name: str) -> Allocation:
        allocation = self._allocate(self.outline.variables[name])
        self._lower_pending()
        return allocation

    def reset_variables(self) -> None:
        for variable in self._variables:
            self._initialize(variable)

    def address_of(self, name: str, declared: Variable | None) -> int:
        variable = declared or self.outline.variables.get(name)
        if name == RESERVED_SHARED:
            self._current.shared[spaced(RESERVED_SLOT, SHARED_SPACING, 0)] = card.SHARED_RESERVED
            return spaced(RESERVED_SLOT, SHARED_SPACING, 0)
        if variable is None:
            callee = self._declare(name)
            self._current.callees.add(callee)
            return CODE_WINDOW + 16 * callee.id
        if variable.space != "shared":
            return self._allocate(variable).address
        if variable.external:
            self._current.dynamic_symbols.add(name)
            return spaced(DYNAMIC_SLOT, SHARED_SPACING, 0)
        address = self._shared_addresses.get(variable) or self._place_shared(variable)
        self._current.shared[address] = variable.size
        return address

    def identify_local(self, described: Described) -> int:
        self.program.locals.append(described)
        return len(self.program.locals) - 1

    def line_row(self, chain: Chain) -> int:
        if chain not in self._rows_by_chain:
            line = self.program.sources.choose(self.lines(chain)) or NOWHERE
            self._rows_by_chain[chain] = self.rows.setdefault(line, len(self.rows))
        return self._rows_by_chain[chain]

    def position_id(self, chain: Chain) -> int:
        return self._positions.setdefault(chain, len(self._positions) + 1)

    def _declare(self, name: str) -> Function:
        if name not in self._functions:
            if name not in self.outline.functions and name not in BUILTINS:
                raise UnsupportedError(f"the device function `{demangle(name)}`")
            self._functions[name] = Function(len(self.program.functions), self, name)
            self.program.functions.append(self._functions[name])
            self._pending.append(name)
        return self._functions[name]

    def _lower_pending(self) -> None:
        while self._pending:
            name = self._pending.pop()
            function = self._current = self._functions[name]
            with self.program.preparing():
                function.lowered = lower_function(
                    self.outline.functions.get(name) or BUILTINS[name], self
                )
            core().sim_define(function.id, function.lowered.words)

    def _shape(self, variable: Variable) -> tuple[int, ...]:
        return next((each.shape for each in self.debug.get(variable.name, ())), ())

    def _place_shared(self, variable: Variable) -> int:
        slot = RESERVED_SLOT + len(self.shared_arrays)
        if slot >= _SHARED_SLOTS:
            raise UnsupportedError(f"more than {_SHARED_SLOTS - 3} shared arrays in one program")
        offset = round_up(self._packed, variable.align)
        self._packed = offset + variable.size
        name = variable_name(variable.name)
        shape = self._shape(variable) or declared_shape(self.text, name, variable.size)
        self.shared_arrays[slot] = Described(name, variable.size, shape)
        self._shared_addresses[variable] = spaced(slot, SHARED_SPACING, offset)
        return self._shared_addresses[variable]

    def _allocate(self, variable: Variable) -> Allocation:
        if variable not in self._variables:
            kind = Kind.CONSTANT if variable.space == "const" else Kind.VARIABLE
            made = self.program.allocations.allocate(
                variable.size, Kind.MANAGED if variable.managed else kind
            )
            if made is None:
                raise UnsupportedError(f"a variable of {variable.size:,} bytes")
            made.name, made.shape = variable_name(variable.name), self._shape(variable)
            self._variables[variable] = made
            self._initialize(variable)
        return self._variables[variable]

    def _initialize(self, variable: Variable) -> None:
        content = self._initial_bytes(variable).ljust(variable.size, b"\0")
        core().sim_initialize(self._variables[variable].address, content)

    def _initial_bytes(self, variable: Variable) -> bytes:
        size = TYPE_BYTES[variable.type]
        values = (text.strip() for text in re.findall(r"[^,{}]+", variable.initializer or ""))
        numbers = (self._initial_value(text, variable.type) for text in values if text)
        return b"".join((number % 256**size).to_bytes(size, "little") for number in numbers)

    def _initial_value(self, text: str, kind: str) -> int:
        if is_number(text) and "(" not in text:
            return parse_bits(text, kind)
        pointer = _POINTER.fullmatch(text)
        if pointer is None:
            raise UnsupportedError(f"the PTX initializer `{text}`")
        # `0xFF00(name)` is one byte of an address.
        mask = int(pointer[1] or "1", 16)
        return (self.address_of(pointer[2], None) + int(pointer[3] or 0)) // (mask & -mask)


class Kernel:
    def __init__(self, module: Module, symbol: str) -> None:
        self.module = module
        self.symbol = symbol
        self.name = demangle(symbol)
        #: What cudaFuncSetAttribute has allowed.
        self.dynamic_shared_limit: int | None = None

    @cached_property
    def function(self) -> Function:
        return self.module.link(self.symbol)

    @cached_property
    def is_users(self) -> bool:
        """False for a kernel from the toolkit's headers, whatever of the user's it inlines."""
        assert self.function.lowered
        outermost = tuple(chain[-1] for chain in self.function.lowered.chains if chain)
        return self.module.program.sources.choose(self.module.lines(outermost[:1])) is not None

    @cached_property
    def reachable(self) -> list[Function]:
        found = [self.function]
        for function in found:
            found += sorted(function.callees - set(found), key=lambda callee: callee.id)
        return found

    @cached_property
    def shared(self) -> dict[int, int]:
        return {at: size for function in self.reachable for at, size in function.shared.items()}

    @cached_property
    def static_shared_bytes(self) -> int:
        reserved = spaced(RESERVED_SLOT, SHARED_SPACING, 0)
        return sum(size for address, size in self.shared.items() if address != reserved)

    @cached_property
    def dynamic_symbols(self) -> list[str]:
        return sorted({name for function in self.reachable for name in function.dynamic_symbols})

    @cached_property
    def dynamic_name(self) -> str:
        return next(map(variable_name, self.dynamic_symbols), "")

    def parameter_name(self, parameters: bytes, addresses: range) -> str:
        """The name of the one parameter that points at the start of these addresses, if any."""
        pointing = [
            (name, address)
            for name, offset in self._pointer_parameters
            if (address := int.from_bytes(parameters[offset : offset + 8], "little")) in addresses
        ]
        return pointing[0][0] if [at for _, at in pointing] == [addresses.start] else ""

    @cached_property
    def _pointer_parameters(self) -> list[tuple[str, int]]:
        assert self.function.lowered
        arguments = self.function.lowered.arguments
        names = parameter_names(self.module.text, self.name, len(arguments))
        named = zip(names, arguments.items(), strict=False)
        return [(name, offset) for name, (variable, offset) in named if variable.type == "u64"]

    @cached_property
    def has_relaxed_loads(self) -> bool:
        texts = (self.module.outline.functions.get(function.name) for function in self.reachable)
        return any("ld.relaxed" in text.body for text in texts if text)

    @cached_property
    def launch_bound(self) -> int | None:
        directives = self.module.outline.functions[self.symbol].directives
        found = re.search(r"\.(?:maxntid|reqntid)([\d\s,]+)", directives)
        return math.prod(map(int, found[1].split(","))) if found else None

    @cached_property
    def resources(self) -> Resources:
        """ptxas takes a moment, so this is asked for only where it decides something."""
        with self.module.program.preparing():
            return ptx_resources(self.module.ptx, self.symbol)[self.symbol]
