"""One array of floats to int8 and to FP8 e4m3."""

from collections.abc import Iterator
from types import MappingProxyType

import numpy as np
from ml_dtypes import float8_e4m3fn

from academy.problems.base import Arguments, Array, Buffer, Case, Expected, KernelProblem, Mistake
from academy.problems.promises import Promise, at_least, at_most
from academy.problems.tensorcraft._offsets import expected_after, misalignments, padded
from academy.problems.values import as_float64, poisoned

_TIES, _HUGE = "exact ties", "huge and infinite values"
_LARGEST_FP8 = 448
_LARGEST_FLOAT = float(np.finfo(np.float32).max)

_WRAPPER = """
#include <cuda_fp8.h>

ACADEMY_EXPORT academy_entry(const float* input, int8_t* int8, __nv_fp8_e4m3* fp8, size_t n,
                             float scale, int zero_point, int input_offset, int output_offset,
                             cudaStream_t stream) {
    void (*academy_int8)(const float*, int8_t*, float, int8_t, size_t, cudaStream_t) =
        &tensorcraft::kernels::quantize_int8<float>;
    void (*academy_fp8)(const float*, __nv_fp8_e4m3*, float, size_t, cudaStream_t) =
        &tensorcraft::kernels::quantize_fp8<float>;
    return academy_guarded([&] {
        academy_int8(input + input_offset, int8 + output_offset, scale, zero_point, n, stream);
        academy_fp8(input + input_offset, fp8 + output_offset, scale, n, stream);
    });
}
"""


def _case(
    n: int,
    variant: str = "",
    *,
    scale: float = 0.03,
    zero_point: int = 5,
    offsets: tuple[int, ...] = (0, 0),
) -> Case:
    placed = dict(zip(("input_offset", "output_offset"), offsets, strict=True))
    return Case({"n": n}, {"scale": scale, "zero_point": zero_point, **placed}, variant)


def _to_int8(steps: Array, zero_point: Array) -> Array:
    return np.asarray(np.clip(steps + zero_point, -128, 127))


def _to_fp8(steps: Array) -> Array:
    """Four significant bits, down to a spacing of 2^-9."""
    steps = np.clip(steps, -_LARGEST_FP8, _LARGEST_FP8)
    spacing = np.maximum(np.frexp(steps)[1] - 4, -9)
    return np.asarray(np.ldexp(np.rint(np.ldexp(steps, -spacing)), spacing))


class Quantize(KernelProblem):
    name = "quantize"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void quantize_int8(const T* input, int8_t* output, float scale, int8_t zero_point, size_t n,
                   cudaStream_t stream);
template <typename T>
void quantize_fp8(const T* input, __nv_fp8_e4m3* output, float scale, size_t n,
                  cudaStream_t stream);
}"""
    wrapper = _WRAPPER

    grader_scalars = ("input_offset", "output_offset")
    debug_cases = (_case(1), _case(39), _case(1030, offsets=(1, 3)))
    cases = (
        *debug_cases,
        _case(39, scale=1.7, zero_point=-20),
        # Dividing by a power of two is exact. An odd zero point shows if it is added too early.
        _case(2048, _TIES, scale=0.25, zero_point=-3),
        _case(1031, _HUGE, zero_point=127),
        _case(1031, _HUGE, zero_point=-128),
        _case(4099, zero_point=0),
        *(_case(2052, offsets=offsets) for offsets in [*misalignments(2), (0, 4), (0, 8)]),
        # Past what 4096 blocks of 256 threads cover in one step of vectors.
        _case(4_300_003),
    )
    budget_case = _case(32_768)
    full_cases = (_case(1 << 25), _case(5_000_011, _HUGE, offsets=(1, 2)))
    bench_cases = (_case(1 << 26),)
    promises = (
        at_most("n", 1 << 30),
        Promise("scale is a positive float", lambda scale: 0 < scale <= _LARGEST_FLOAT),
        at_least("zero_point", -128),
        at_most("zero_point", 127),
    )
    # As PyTorch's quantized modules start.
    defaults = MappingProxyType({"scale": 1.0, "zero_point": 0})

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        n, scalars = case.sizes["n"], case.scalars
        # Dense near zero, where FP8 is, with tails past both formats' ends.
        normal = rng.standard_normal(n, dtype=np.float32)
        steps = 60 * normal * normal * normal
        if case.variant == _TIES:
            steps = np.round(2 * steps) / 2
        else:
            # Every tie is an even multiple of 2^-12. On the odd ones, dividing by the scale and
            # multiplying by its reciprocal give the same answer, so outputs can be exact.
            steps = (2 * np.floor(2048 * steps) + 1) / 4096
        values = steps * np.float32(scalars["scale"])
        if case.variant == _HUGE:
            values[::3] = rng.choice([np.inf, -np.inf, 3e38, -3e38, 1e9, -1e9], len(values[::3]))
        return {
            "input": padded(Buffer(values), scalars["input_offset"]),
            "int8": padded(poisoned(n, dtype=np.int8), scalars["output_offset"]),
            "fp8": padded(poisoned(n, dtype=float8_e4m3fn), scalars["output_offset"]),
            "n": np.uint64(n),
            "scale": np.float32(scalars["scale"]),
            **{name: np.int32(value) for name, value in scalars.items() if name != "scale"},
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        steps, zero_point, offset = self._steps(arguments)
        return {
            "int8": expected_after(offset, _to_int8(np.rint(steps), zero_point)),
            "fp8": expected_after(offset, _to_fp8(steps)),
        }

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        steps, zero, offset = self._steps(arguments)
        rounded = np.rint(steps)
        away = np.trunc(steps + np.copysign(0.5, steps))
        wrapped = (np.clip(rounded, -(2**31), 2**31 - 1) + zero + 2**31) % 2**32 - 2**31
        for value, what in [
            (_to_int8(np.trunc(steps), zero), "a cast drops the fraction instead of rounding"),
            (_to_int8(away, zero), "ties round away from zero, as roundf has it, not to even"),
            (np.clip(np.rint(steps + zero), -128, 127), "the zero point is added before rounding"),
            (np.clip(rounded, -128, 127), "the zero point is left out"),
            (np.clip(wrapped, -128, 127), "adding the zero point overflows an int"),
            ((wrapped + 128) % 256 - 128, "values out of range wrap round instead of saturating"),
            (np.clip(rounded + zero, -127, 127), "the clamp stops at -127, not at -128"),
        ]:
            yield Mistake("int8", expected_after(offset, value).value, what)

    def flops(self, case: Case) -> int:
        return 0

    def traffic(self, case: Case) -> int:
        """Each of the two calls reads four bytes and writes one."""
        return 10 * case.sizes["n"]

    @staticmethod
    def _steps(arguments: Arguments) -> tuple[Array, Array, int]:
        x, scale, zero_point = as_float64(arguments, "input", "scale", "zero_point")
        skipped, offset = as_float64(arguments, "input_offset", "output_offset")
        return x[int(skipped) :] / scale, zero_point, int(offset)
