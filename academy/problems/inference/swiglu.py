"""silu(gate) * up: for products that exist already, and fused with the products."""

import math
from collections.abc import Iterator

import numpy as np
from ml_dtypes import bfloat16

from academy.inference.reference import silu
from academy.problems.base import Arguments, Array, Buffer, Case, Expected, Mistake
from academy.problems.inference._parts import (
    BF16,
    Part,
    calling,
    cases_of,
    products,
    rounded_once,
    signed_bf16,
    sizes_of,
)
from academy.problems.promises import multiple_of
from academy.problems.values import as_float64, poisoned, signed

_SIZES = "width cols tokens"
_LARGE = "gates in the hundreds"
#: Of `__expf`, for any gate whose result is not lost in _UNDERFLOW.
_EXP_ERROR, _UNDERFLOW = 2e-5, 1e-30
#: No slope of silu is steeper.
_SILU_SLOPE = 1.1


def _gated(gate: Array, up: Array, gate_error: Array | float, up_error: Array | float) -> Expected:
    value = silu(gate) * up
    carried = _SILU_SLOPE * gate_error * np.abs(up) + up_error * np.abs(silu(gate))
    return rounded_once(value, carried + _EXP_ERROR * np.abs(value) + _UNDERFLOW)


class Swiglu(Part):
    name = "swiglu"
    signature = """namespace mini_inference {
void silu_multiply(const float* gate_up, bf16* out, int tokens, int width, cudaStream_t stream);
void swiglu(const bf16* weight, const bf16* x, bf16* out, int width, int cols, cudaStream_t stream);
}"""
    wrapper = calling(
        f"const {BF16}* weight, const {BF16}* x, {BF16}* swiglu_out, const float* gate_up, "
        f"{BF16}* silu_multiply_out, int width, int cols, int tokens",
        "mini_inference::silu_multiply(gate_up, silu_multiply_out, tokens, width, stream);"
        "mini_inference::swiglu(weight, x, swiglu_out, width, cols, stream);",
    )

    debug_cases = cases_of(_SIZES, (8, 8, 1), (24, 40, 3), (8, 776, 2))
    cases = (
        *debug_cases,
        *cases_of(_SIZES, (24, 40, 3), (40, 576, 5), (64, 256, 4), (8, 8, 1031), (8200, 8, 2)),
        *cases_of(_SIZES, (8, 4096, 1), (8, 8192, 1)),
        *cases_of(_SIZES, (72, 64, 3), variant=_LARGE),
    )
    budget_case = cases_of(_SIZES, (128, 1024, 1))[0]
    full_cases = cases_of(_SIZES, (4096, 4096, 1), (1536, 576, 515))
    fixed_sizes = ("cols",)
    bench_cases = full_cases[:1]
    promises = (multiple_of("width", 8), multiple_of("cols", 8))

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        width, cols, tokens = case.sizes.values()
        # Products of about 2 fall on silu's bend. At 200, exp(gate) overflows.
        size = np.float32(150 if case.variant == _LARGE else 1.5)
        return {
            "weight": signed_bf16(rng, 2 * width, cols),
            "x": Buffer((signed(rng, cols) * size / math.sqrt(cols)).astype(bfloat16)),
            "swiglu_out": poisoned(width, dtype=bfloat16),
            "gate_up": Buffer(signed(rng, tokens, 2 * width) * size),
            "silu_multiply_out": poisoned(tokens, width, dtype=bfloat16),
            **sizes_of(case),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        weight, x, gate_up = as_float64(arguments, "weight", "x", "gate_up")
        both = products(x[None], weight)
        gate, up = np.split(gate_up, 2, axis=1)
        return {
            "silu_multiply_out": _gated(gate, up, 0, 0),
            "swiglu_out": _gated(*both.value.reshape(2, -1), *both.tolerance.reshape(2, -1)),
        }

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        weight, x, gate_up = as_float64(arguments, "weight", "x", "gate_up")
        for output, both in [("silu_multiply_out", gate_up), ("swiglu_out", weight @ x)]:
            gate, up = np.split(both, 2, axis=-1)
            yield Mistake(output, silu(up) * gate, "gate and up are swapped")
            yield Mistake(output, silu(gate * up), "silu is applied to the product")
            sigmoid = np.exp(-np.logaddexp(0, -gate))
            yield Mistake(output, sigmoid * up, "silu lacks its factor: it is gate * sigmoid(gate)")
            paired = silu(both[..., ::2]) * both[..., 1::2]
            yield Mistake(
                output, paired, "gate and up are taken to alternate: all gates come first"
            )

    def flops(self, case: Case) -> int:
        return 4 * case.sizes["width"] * case.sizes["cols"]

    def traffic(self, case: Case) -> int:
        width, cols, tokens = case.sizes.values()
        return 4 * width * cols + 2 * cols + 2 * width + 10 * tokens * width
