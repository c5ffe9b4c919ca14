"""residual += update; out = rmsnorm(residual) * weight."""

from collections.abc import Iterator

import numpy as np
from ml_dtypes import bfloat16

from academy.inference.reference import rms_norm
from academy.problems.base import (
    EPSILON,
    Arguments,
    Buffer,
    Case,
    Expected,
    Mistake,
    forwarding_wrapper,
)
from academy.problems.inference._parts import (
    BF16,
    Part,
    cases_of,
    rounded_once,
    signed_bf16,
    sizes_of,
)
from academy.problems.promises import at_most, multiple_of
from academy.problems.values import as_float64, poisoned, signed, sum_tolerance

_SIZES = "tokens hidden"
#: The factor on the inputs, and epsilon. Real residual streams hold values in the thousands.
_VARIANTS = {"": (1, 1e-5), "values as small as epsilon": (0.01, 3e-4), "large values": (3e4, 1e-6)}


class RmsnormResidual(Part):
    name = "rmsnorm-residual"
    signature = """namespace mini_inference {
void rmsnorm_residual(float* residual, const float* update, const bf16* weight, bf16* out,
                      int tokens, int hidden, float epsilon, cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper(
        "mini_inference::rmsnorm_residual",
        *("float*", "const float*", f"const {BF16}*", f"{BF16}*", "int", "int", "float"),
    )

    debug_cases = cases_of(_SIZES, (1, 8), (3, 40), (2, 576))
    cases = (
        *debug_cases,
        *cases_of(_SIZES, (2, 576), (5, 1024), (3, 2056), (2, 4104), (2, 8192), (1031, 8)),
        *(cases_of(_SIZES, (3, 264), variant=variant)[0] for variant in _VARIANTS),
    )
    budget_case = cases_of(_SIZES, (16, 2048))[0]
    full_cases = cases_of(_SIZES, (4096, 2048), (8191, 576))
    fixed_sizes = ("hidden",)
    bench_cases = full_cases[:1]
    promises = (multiple_of("hidden", 8), at_most("hidden", 8192))

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        tokens, hidden = case.sizes.values()
        factor, epsilon = _VARIANTS[case.variant]
        # Rows of different sizes, so that one row's scale will not do for another.
        sizes = (factor * rng.uniform(0.5, 2, (tokens, 1))).astype(np.float32)
        return {
            "residual": Buffer(signed(rng, tokens, hidden) * sizes, "inout"),
            "update": Buffer(signed(rng, tokens, hidden) * sizes),
            "weight": signed_bf16(rng, hidden),
            "out": poisoned(tokens, hidden, dtype=bfloat16),
            **sizes_of(case),
            "epsilon": np.float32(epsilon),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        old, update, weight, epsilon = as_float64(
            arguments, "residual", "update", "weight", "epsilon"
        )
        new = old + update
        out = rms_norm(new, weight, float(epsilon))
        return {
            "residual": Expected(new, EPSILON * np.abs(new)),
            "out": rounded_once(out, sum_tolerance(len(weight)) * np.abs(out)),
        }

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        old, update, weight, given = as_float64(
            arguments, "residual", "update", "weight", "epsilon"
        )
        new, epsilon = old + update, float(given)
        right = rms_norm(new, weight, epsilon)
        yield Mistake("residual", right, "the normalised row is stored in `residual`, not the sum")
        yield Mistake("out", rms_norm(old, weight, epsilon), "the old residual is normalised")
        yield Mistake("out", rms_norm(new, weight, 0), "epsilon is left out")
        yield Mistake("out", right / weight, "`weight` is ignored")
        yield Mistake("out", right / np.sqrt(len(weight)), "the squares are summed, not averaged")

    def flops(self, case: Case) -> int:
        return 5 * case.sizes["tokens"] * case.sizes["hidden"]

    def traffic(self, case: Case) -> int:
        return (14 * case.sizes["tokens"] + 2) * case.sizes["hidden"]
