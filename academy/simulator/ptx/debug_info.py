"""The names, sizes and shapes of variables, from the DWARF that a -G build leaves in its PTX."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field

_DATA = re.compile(r"\.b(\d+)\s+([^\n]+)")

_ARRAY, _SUBRANGE, _POINTERS, _VARIABLES = 0x01, 0x21, (0x0F, 0x10, 0x42), (0x05, 0x34)
_LOCATION, _NAME, _BYTE_SIZE, _COUNT, _TYPE = 0x02, 0x03, 0x0B, 0x37, 0x49
_FIXED_FORMS = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x0E: 4, 0x10: 8, 0x13: 4}
_BLOCK_FORMS = {0x03: 2, 0x04: 4, 0x0A: 1}
_STRING_FORM = 0x08
_ADDRESS, _PLUS_CONSTANT = b"\x03", 0x23
_UNIT_HEADER_BYTES = 11


@dataclass(frozen=True)
class DebugVariable:
    name: str
    #: From the start of the PTX symbol, which for a local variable is its function's frame.
    offset: int
    size: int
    shape: tuple[int, ...]


@dataclass
class _Entry:
    tag: int
    numbers: dict[int, int] = field(default_factory=dict)
    name: str = ""
    location: tuple[str, int] | None = None
    extents: list[int] = field(default_factory=list)


class _Reader:
    """A section's bytes, and the symbols that stand for addresses among them."""

    def __init__(self, section: str) -> None:
        self.data = bytearray()
        self.symbols: dict[int, str] = {}
        self.at = 0
        for bits, values in _DATA.findall(section):
            size = int(bits) // 8
            for value in values.split(","):
                text = value.strip()
                if not text.lstrip("-").isdigit():
                    self.symbols[len(self.data)], text = text, "0"
                self.data += (int(text) % 256**size).to_bytes(size, "little")

    def take(self, size: int) -> bytes:
        self.at += size
        return bytes(self.data[self.at - size : self.at])

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def varying(self) -> int:
        byte = self.fixed(1)
        return byte if byte < 0x80 else byte - 0x80 + (self.varying() << 7)

    def location(self, size: int) -> tuple[str, int] | None:
        end = self.at + size
        symbol = self.symbols.get(self.at + 1) if self.take(9)[:1] == _ADDRESS else None
        offset = self.varying() if self.at < end and self.fixed(1) == _PLUS_CONSTANT else 0
        self.at = end
        return (symbol, offset) if symbol else None


def debug_variables(sections: dict[str, str]) -> dict[str, list[DebugVariable]]:
    """The variables at each PTX symbol. Empty for an optimised build."""
    if ".debug_info" not in sections:
        return {}
    entries = _entries(_Reader(sections[".debug_info"]), _layouts(sections[".debug_abbrev"]))
    found = defaultdict(list)
    for entry in entries.values():
        if entry.tag in _VARIABLES and entry.location:
            symbol, offset = entry.location
            size, shape = _measure(entries, entry)
            if size:
                found[symbol].append(DebugVariable(entry.name, offset, size, shape))
    return found


def _layouts(section: str) -> dict[int, tuple[int, list[tuple[int, int]]]]:
    reader = _Reader(section)
    layouts = {}
    while code := reader.varying():
        tag, _has_children = reader.varying(), reader.fixed(1)
        layouts[code] = tag, list(iter(lambda: (reader.varying(), reader.varying()), (0, 0)))
    return layouts


def _entries(
    reader: _Reader, layouts: dict[int, tuple[int, list[tuple[int, int]]]]
) -> dict[int, _Entry]:
    entries: dict[int, _Entry] = {}
    array = _Entry(_ARRAY)
    reader.at = _UNIT_HEADER_BYTES
    while reader.at < len(reader.data):
        start, code = reader.at, reader.varying()
        if not code:
            continue
        tag, attributes = layouts[code]
        entry = entries[start] = _Entry(tag)
        for attribute, form in attributes:
            if form == _STRING_FORM:
                text = reader.take(reader.data.index(0, reader.at) + 1 - reader.at)
                if attribute == _NAME:
                    entry.name = text[:-1].decode(errors="replace")
            elif form in _BLOCK_FORMS:
                location = reader.location(reader.fixed(_BLOCK_FORMS[form]))
                entry.location = location if attribute == _LOCATION else entry.location
            else:
                size = _FIXED_FORMS.get(form)
                entry.numbers[attribute] = reader.fixed(size) if size else reader.varying()
        if tag == _ARRAY:
            array = entry
        elif tag == _SUBRANGE:
            array.extents.append(entry.numbers.get(_COUNT, 0))
    return entries


def _measure(entries: dict[int, _Entry], entry: _Entry) -> tuple[int, tuple[int, ...]]:
    """The size in bytes of an entry's type, or 0 if unknown; and its array extents."""
    if _BYTE_SIZE in entry.numbers:
        return entry.numbers[_BYTE_SIZE], ()
    if entry.tag in _POINTERS:
        return 8, ()
    inner = entries.get(entry.numbers.get(_TYPE, 0))
    size, shape = _measure(entries, inner) if inner else (0, ())
    return size * math.prod(entry.extents), (*entry.extents, *shape)
