"""The parser, on generated PTX in any layout and on text that is not PTX."""

import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from academy.simulator.lowering.flow import rank_blocks
from academy.simulator.names import demangle, variable_name
from academy.simulator.ptx.module import parse_module
from academy.simulator.ptx.statements import Scope, parse_body
from academy.simulator.ptx.syntax import UnsupportedError, parse_bits, parse_declaration

seeded = settings(derandomize=True, database=None, deadline=None)

gaps = st.sampled_from([" ", "\t", "\n\t", "  // a; {comment\n", " /* b; } */ "])
registers = st.integers(0, 99).map("%r{}".format)
operands = st.one_of(
    registers,
    st.integers(-999, 999).map(str),
    st.lists(registers, min_size=1, max_size=4).map(lambda each: "{" + ", ".join(each) + "}"),
    st.tuples(registers, st.integers(-64, 64)).map(lambda pair: "[{}+{}]".format(*pair)),
)
statements = st.tuples(
    st.sampled_from([None, "%p1", "!%p2"]),
    st.sampled_from(
        ["add.s32", "ld.global.L2::128B.v2.f32", "cp.async.ca.shared::cta.global", "ret"]
    ),
    st.lists(operands, max_size=4).map(tuple),
)


@seeded
@given(st.lists(st.tuples(statements, gaps, st.booleans()), max_size=8))
def test_statements_survive_any_layout(lines):
    text = ""
    for number, ((guard, mnemonic, arguments), gap, braces) in enumerate(lines):
        statement = (
            f"{f'@{guard}{gap}' if guard else ''}{mnemonic}{gap}{f',{gap}'.join(arguments)};"
        )
        text += f"$L{number}:{gap}" + (f"{{{gap}{statement}}}" if braces else statement)
    module = parse_module(f".version 9.0\n.visible .entry k()\n{{{text}}}")
    found = parse_body(module.functions["k"].body, Scope()).statements
    assert [(s.guard, s.mnemonic, s.operands) for s in found] == [line[0] for line in lines]
    assert [s.scope.label(f"$L{i}") for i, s in enumerate(found)] == list(range(len(lines)))


@seeded
@given(
    st.lists(
        st.sampled_from([*"{}()[];,=@:<>\n x1", ".entry ", ".reg ", ".b32 ", ".global ", ".align "])
    )
)
def test_nonsense_is_parsed_or_refused_but_never_crashes(pieces):
    for parse in (parse_module, lambda text: parse_body(text, Scope())):
        with suppress(UnsupportedError):
            assert parse("".join(pieces)) is not None


@seeded
@given(st.integers(-(2**31), 2**32 - 1), st.floats(width=32, allow_nan=False))
def test_constants(integer, real):
    assert {parse_bits(text, "u32") for text in (str(integer), hex(integer), f"{integer}U")} == {
        integer % 2**32
    }
    single, double = struct.pack(">f", real).hex(), struct.pack(">d", real).hex()
    for text in (f"0f{single}", f"0d{double}"):
        assert (parse_bits(text, "f32"), parse_bits(text, "f64")) == (
            int(single, 16),
            int(double, 16),
        )


def test_an_inner_scope_hides_registers_and_labels():
    text = ".reg .b32 %r<3>; L: mov.b32 %r1, 0; { .reg .b64 %r1; L: bra L; } bra L;"
    outer, inner, after = parse_body(text, Scope()).statements
    assert [s.scope.variable("%r1").size for s in (outer, inner, after)] == [4, 8, 4]
    assert [s.scope.label("L") for s in (inner, after)] == [1, 0]
    assert outer.scope.variable("%r3") is None


def test_a_position_carries_the_calls_that_it_was_inlined_into():
    text = """.loc 1 20 3
        .loc 2 7 1, function_name $L1, inlined_at 1 20 3
        .loc 3 9 5, function_name $L2, inlined_at 2 7 1
        bar.sync 0;
        .loc 1 0 3
        ret;"""
    barrier, end = parse_body(text, Scope()).statements
    assert barrier.chain == end.chain == ((3, 9, 5), (2, 7, 1), (1, 20, 3))
    assert (barrier.exact, end.exact) == (True, False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (".shared .align 16 .b8 tile[4][33]", ("tile", "shared", 132, 16)),
        (".extern .shared .align 4 .b8 dynamic[]", ("dynamic", "shared", 0, 4)),
        (".global .attribute(.managed) .align 8 .u64 p = generic(q)", ("p", "global", 8, 8)),
        (".param .u64 .ptr .align 1 pointer", ("pointer", "param", 8, 8)),
    ],
)
def test_declarations(text, expected):
    (variable,) = parse_declaration(text)
    assert (variable.name, variable.space, variable.size, variable.align) == expected


def test_a_file_name_keeps_its_accents_and_slashes():
    assert parse_module('.file 1 "/a//caf\\303\\251 {1}.cu"').files == {1: "/a/café {1}.cu"}


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("plain", "plain"),
        ("_Z4copyPKfPf", "copy"),
        ("_ZN5sgemm12_GLOBAL__N_15tiledILi16EEEvPFvvE", "sgemm::tiled<16>"),
    ],
)
def test_kernel_names(symbol, name):
    assert demangle(symbol) == name


def test_a_shared_arrays_name():
    assert variable_name("_ZZ1kPfiE4tile") == "tile"


@seeded
@given(st.lists(st.lists(st.integers(1, 5), max_size=2), min_size=1, max_size=12))
def test_without_loops_a_block_ranks_after_all_that_lead_to_it(jumps):
    graph = {
        at: [at + by for by in [*each, 1] if at + by < len(jumps)] for at, each in enumerate(jumps)
    }
    ranks = rank_blocks(graph)
    assert all(ranks[at] < ranks[to] for at in graph for to in graph[at])


def test_a_loops_cold_block_ranks_before_the_code_after_the_loop():
    header, latch, after, cold = 1, 2, 3, 4
    ranks = rank_blocks(
        {0: [header], header: [cold, after], latch: [header], after: [], cold: [latch]}
    )
    assert sorted(ranks, key=ranks.get) == [0, header, cold, latch, after]
