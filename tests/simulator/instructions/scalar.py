"""Instructions that each thread runs by itself, on registers."""

from collections.abc import Iterator

from .instruction import Bound, Instruction, each, expand
from .operands import width

_INTEGERS = "{s,u}{16,32,64}"
_ROUND = "{.rn,.rz,.rm,.rp}"
_ROUND_TO_INTEGER = "{.rni,.rzi,.rmi,.rpi}"
_FLOAT_TESTS = "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}"


def integer() -> Iterator[Instruction]:
    yield from each("{add,sub,mul.lo,mul.hi,div,rem,min,max}." + _INTEGERS, "t = t t")
    yield from each("{add,sub}.sat.s32", "t = t t")
    yield from each("{mad.lo,mad.hi,sad}." + _INTEGERS, "t = t t t")
    yield from each("mul.wide.{s,u}{16,32}", "w = t t")
    yield from each("mad.wide.{s,u}{16,32}", "w = t t w")
    yield from each("mul24.{lo,hi}.{s,u}32", "t = t t")
    yield from each("mad24.{lo,hi}.{s,u}32", "t = t t t")
    yield from each("{mad,mad24}.hi.sat.s32", "t = t t t")
    yield from each("{abs,neg}.s{16,32,64}", "t = t")
    yield from each("{dp4a,dp2a.lo,dp2a.hi}.{s,u}32.{s,u}32", "t = t t t")
    for verb in ("add", "sub"):
        chain = f"OP %0, %3, %4; {verb}c.cc.TYPE %1, %5, %6; {verb}c.TYPE %2, 0, 0;"
        yield from each(verb + ".cc.{s,u}{32,64}", "t t t = t t t t", chain)
    chain = "OP %0, %3, %4, %5; madc.hi.cc.TYPE %1, %3, %4, %6; madc.lo.TYPE %2, %3, %5, 0;"
    yield from each("mad.{lo,hi}.cc.{s,u}{32,64}", "t t t = t t t t", chain)


def bits() -> Iterator[Instruction]:
    yield from each("{and,or,xor}.{pred,b16,b32,b64}", "t = t t")
    yield from each("{not,cnot}.b{16,32,64}", "t = t")
    yield from each("not.pred", "t = t")
    yield from each("{shl.b,shr.b,shr.s,shr.u}{16,32,64}", "t = t count")
    yield from each("shf.{l,r}.{wrap,clamp}.b32", "t = t t count")
    yield from each("{popc,clz}.b{32,64}", "u32 = t")
    yield from each("bfind{,.shiftamt}.{s,u}{32,64}", "u32 = t")
    yield from each("brev.b{32,64}", "t = t")
    yield from each("bfe.{s,u}{32,64}", "t = t field field")
    yield from each("bfi.b{32,64}", "t = t t field field")
    yield from each("prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}", "t = t t t")
    yield from each("fns.b32", "t = t position offset")
    yield from each("bmsk.{wrap,clamp}.b32", "t = count count")
    yield from each("szext.{wrap,clamp}.{s,u}32", "t = t count")
    for truth in ("0x00", "0x1a", "0x80", "0x96", "0xca", "0xe8", "0xfe"):
        yield from each("lop3.b32", "t = t t t", f"OP %0, %1, %2, %3, {truth};", label=truth)
    for whole, half in (("b32", "b16"), ("b64", "b32")):
        move = f"mov.{whole}"
        yield from each(move, f"t = {half} {half}", "OP %0, {%1, %2};", label="pack")
        yield from each(move, f"{half} {half} = t", "OP {%0, %1}, %2;", label="unpack")


def compare() -> Iterator[Instruction]:
    yield from each("setp.{eq,ne,lt,le,gt,ge}." + _INTEGERS, "pred = t t")
    yield from each("setp.{lo,ls,hi,hs}.u{16,32,64}", "pred = t t")
    yield from each("setp.{eq,ne}.b{16,32,64}", "pred = t t")
    yield from each(f"setp.{_FLOAT_TESTS}.{{f16,f32,ftz.f32,f64}}", "pred = t t")
    yield from each(f"setp.{_FLOAT_TESTS}.f16x2", "pred pred = t t", "OP %0|%1, %2, %3;")
    combined = "setp.lt.{and,or,xor}.{s32,f32}"
    yield from each(combined, "pred pred = t t pred", "OP %0|%1, %2, %3, %4;")
    yield from each(combined, "pred = t t pred", "OP %0, %1, %2, !%3;", label="negated")
    yield from each("set.{eq,lt,ge}.{u32,s32,f32}.{s32,u64,f32,f64}", "d = t t")
    yield from each("set.gtu{.and,.or}.ftz.{u32,f32}.f32", "d = t t pred")
    yield from each("set.{eq,lt,geu}.{f16.f16,f16.f32,u32.f16,f16x2.f16x2,u32.f16x2}", "d = t t")
    yield from each("selp.{b16,s32,u64,f32,f64}", "t = t t pred")
    yield from each("slct.{b16,u32,f32,b64}.{s32,f32}", "d = d d t")
    yield from each("slct.ftz.u32.f32", "d = d d t")
    yield from each("testp.{finite,infinite,number,notanumber,normal,subnormal}.f{32,64}", "pred=t")


def f32() -> Iterator[Instruction]:
    yield from each("{add,sub,mul}{,.rn,.rz,.rm,.rp}{,.ftz}.f32", "t = t t")
    yield from each("{add,sub,mul}{,.rz.ftz}.sat.f32", "t = t t")
    yield from each("fma" + _ROUND + "{,.ftz}{,.sat}.f32", "t = t t t")
    yield from each("mad.{rn,rz.ftz.sat}.f32", "t = t t t")
    yield from each("div" + _ROUND + "{,.ftz}.f32", "t = t t")
    yield from each("{rcp,sqrt}" + _ROUND + "{,.ftz}.f32", "t = t")
    yield from each("{abs,neg}{,.ftz}.f32", "t = t")
    yield from each("{min,max}{,.ftz}{,.NaN}.f32", "t = t t")
    yield from each("copysign.f32", "t = t t")


def f64() -> Iterator[Instruction]:
    yield from each("{add,sub,mul}{,.rn,.rz,.rm,.rp}.f64", "t = t t")
    yield from each("fma" + _ROUND + ".f64", "t = t t t")
    yield from each("mad.rn.f64", "t = t t t")
    yield from each("div" + _ROUND + ".f64", "t = t t")
    yield from each("{rcp,sqrt}" + _ROUND + ".f64", "t = t")
    yield from each("{abs,neg}.f64", "t = t")
    yield from each("{min,max,copysign}.f64", "t = t t")


def f16() -> Iterator[Instruction]:
    yield from each("{add,sub,mul}{,.rn,.ftz,.sat}.f16{,x2}", "t = t t")
    yield from each("fma.rn{,.ftz}{,.sat,.relu}.f16{,x2}", "t = t t t")
    yield from each("{abs,neg}{,.ftz}.f16{,x2}", "t = t")
    yield from each("{min,max}{,.ftz,.NaN}.f16{,x2}", "t = t t")


def bf16() -> Iterator[Instruction]:
    """Before sm_90, sums and products of bf16 are written with fma."""
    yield from each("fma.rn{,.relu}.bf16{,x2}", "t = t t t")
    yield from each("{abs,neg}.bf16{,x2}", "t = t")
    yield from each("{min,max}{,.NaN}.bf16{,x2}", "t = t t")


def convert_integer() -> Iterator[Instruction]:
    integers = list(expand("{s,u}{8,16,32,64}"))
    for source in integers:
        for target in integers:
            yield from each(f"cvt.{target}.{source}", "d = t")
            wider = width(target) > width(source)
            if not (source == target or (wider and (target[0] == "s" or source[0] == "u"))):
                yield from each(f"cvt.sat.{target}.{source}", "d = t")
        yield from each(f"cvt{_ROUND}.f{{16,32,64}}.{source}", "d = t")
        yield from each(f"cvt{_ROUND_TO_INTEGER}.{source}.f{{16,32,64}}", "d = t")
        yield from each(f"cvt{_ROUND_TO_INTEGER}.ftz.{source}.f32", "d = t")
    yield from each("cvt.rn.sat.f{16,32,64}.s32", "d = t")
    yield from each("cvt.rzi.sat.{s8,u32}.f32", "d = t")
    yield from each("cvt.pack.sat.{s,u}16.s32", "u32 = t t")
    yield from each("cvt.pack.sat.{s,u}8.s32.b32", "u32 = t t t")


def convert_float() -> Iterator[Instruction]:
    yield from each("cvt" + _ROUND + "{,.ftz}{,.sat}.{f16.f32,f32.f64}", "d = t")
    yield from each("cvt" + _ROUND + "{,.sat}.f16.f64", "d = t")
    yield from each("cvt{,.ftz}{,.sat}.{f32.f16,f64.f32,f32.f32}", "d = t")
    yield from each("cvt{,.sat}.{f64.f16,f64.f64,f16.f16}", "d = t")
    yield from each("cvt" + _ROUND_TO_INTEGER + "{,.sat}.{f16.f16,f32.f32,f64.f64}", "d = t")
    yield from each("cvt" + _ROUND_TO_INTEGER + ".ftz.f32.f32", "d = t")
    yield from each("cvt.{rn,rz}{,.relu}{,.satfinite}.bf16.f32", "d = t")
    yield from each("cvt.{rn,rz}{.relu,.satfinite}.f16.f32", "d = t")
    yield from each("cvt.{rn,rz}{,.relu}.{f16x2,bf16x2}.f32", "d = t t")
    yield from each("cvt.f32.bf16", "d = t")
    yield from each("cvt.rna{,.satfinite}.tf32.f32", "d = t")


def approximate() -> Iterator[Instruction]:
    """The bounds are the PTX manual's, except for f64."""
    for pattern, signature, bound in (
        ("rcp.approx{,.ftz}.f32", "t = t", Bound("f32", ulps=1)),
        ("div.{approx,full}{,.ftz}.f32", "t = t t", Bound("f32", ulps=2)),
        ("sqrt.approx{,.ftz}.f32", "t = t", Bound("f32", relative=2**-23)),
        ("rsqrt.approx{,.ftz}.f32", "t = t", Bound("f32", relative=2**-22.9)),
        ("ex2.approx{,.ftz}.f32", "t = t", Bound("f32", ulps=2)),
        ("lg2.approx{,.ftz}.f32", "t = t", Bound("f32", relative=2**-22, absolute=2**-22)),
        ("{sin,cos}.approx{,.ftz}.f32", "t = angle", Bound("f32", absolute=2**-20.5)),
        ("tanh.approx.f32", "t = t", Bound("f32", relative=2**-11)),
        # The manual states no error for these. The first two keep only 20 bits of mantissa.
        ("{rcp,rsqrt}.approx.ftz.f64", "t = t", Bound("f64", relative=2**-19)),
        ("rsqrt.approx.f64", "t = t", Bound("f64", ulps=1)),
    ):
        yield from each(pattern, signature, bound=bound)
    wide = Bound("f32", absolute=2**-14.7)
    yield from each("{sin,cos}.approx.f32", "t = wide_angle", label="wide", bound=wide)
    for kind in ("f16", "f16x2"):
        yield from each(f"ex2.approx.{kind}", "t = t", bound=Bound(kind, relative=2**-9.9))
        yield from each(f"tanh.approx.{kind}", "t = t", bound=Bound(kind, absolute=2**-10.987))
