"""Int8 weights with a scale for each row: widened to bf16, and multiplied as they are."""

from collections.abc import Iterator
from types import MappingProxyType

import numpy as np
from ml_dtypes import bfloat16

from academy.problems.base import EPSILON, Arguments, Buffer, Case, Expected, Mistake
from academy.problems.inference._parts import (
    BF16,
    WEIGHT_BYTES_PER_LOAD,
    WEIGHT_PASSES,
    Part,
    calling,
    cases_of,
    products,
    rounded_once,
    signed_bf16,
    sizes_of,
)
from academy.problems.promises import multiple_of
from academy.problems.values import as_float64, poisoned

#: `dequantize` is given a matrix of its own, of `small_rows`, so that the counters and the clock
#: see little but `gemv_int8`.
_SIZES = "rows cols small_rows"


class GemvInt8(Part):
    name = "gemv-int8"
    signature = """namespace mini_inference {
void dequantize(const std::int8_t* weight, const float* scales, bf16* out, int rows, int cols,
                cudaStream_t stream);
void gemv_int8(const std::int8_t* weight, const float* scales, const bf16* x, float* y, int rows,
               int cols, cudaStream_t stream);
}"""
    wrapper = calling(
        f"const signed char* weight, const float* scales, const {BF16}* x, float* y, "
        f"const signed char* small_weight, const float* small_scales, {BF16}* out, int rows, "
        "int cols, int small_rows",
        "mini_inference::dequantize(small_weight, small_scales, out, small_rows, cols, stream);"
        "mini_inference::gemv_int8(weight, scales, x, y, rows, cols, stream);",
    )
    metrics = MappingProxyType(
        {"weight_passes": WEIGHT_PASSES, "weight_bytes_per_load": WEIGHT_BYTES_PER_LOAD}
    )

    debug_cases = cases_of(_SIZES, (1, 16, 1), (3, 48, 2), (9, 528, 3))
    cases = (
        *debug_cases,
        *cases_of(_SIZES, (9, 528, 3), (64, 512, 8), (35, 576, 5), (5, 1552, 2), (8, 4096, 1)),
        *cases_of(_SIZES, (1031, 16, 1031), (4101, 32, 1), (3, 28_688, 2)),
    )
    budget_case = cases_of(_SIZES, (128, 1024, 1))[0]
    full_cases = cases_of(_SIZES, (8192, 4096, 1), (3073, 576, 70_001))
    fixed_sizes = ("cols",)
    bench_cases = full_cases[:1]
    promises = (multiple_of("cols", 16),)

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, cols, small_rows = case.sizes.values()

        def matrix(rows: int) -> tuple[Buffer, Buffer]:
            values = rng.integers(-128, 128, (rows, cols), dtype=np.int8)
            values[0, :2] = -128, 127
            return Buffer(values), Buffer(rng.uniform(0.002, 0.02, rows).astype(np.float32))

        (weight, scales), (small_weight, small_scales) = matrix(rows), matrix(small_rows)
        return {
            "weight": weight,
            "scales": scales,
            "x": signed_bf16(rng, cols),
            "y": poisoned(rows),
            "dequantize_weight": small_weight,
            "dequantize_scales": small_scales,
            "out": poisoned(small_rows, cols, dtype=bfloat16),
            **sizes_of(case),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        weight, scales, x = as_float64(arguments, "weight", "scales", "x")
        small, small_scales = as_float64(arguments, "dequantize_weight", "dequantize_scales")
        sums, out = products(x[None], weight), small * small_scales[:, None]
        return {
            "out": rounded_once(out, EPSILON * np.abs(out)),
            "y": Expected(scales * sums.value[0], scales * sums.tolerance[0]),
        }

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        weight, scales, x = as_float64(arguments, "weight", "scales", "x")
        small, small_scales = as_float64(arguments, "dequantize_weight", "dequantize_scales")
        unsigned = "the bytes are read as unsigned"
        yield Mistake("out", small % 256 * small_scales[:, None], unsigned)
        yield Mistake("y", scales * (weight % 256 @ x), unsigned)
        yield Mistake("y", weight @ x, "the scales are ignored")
        yield Mistake("y", scales[0] * (weight @ x), "every row has the first row's scale")

    def flops(self, case: Case) -> int:
        return 2 * case.sizes["rows"] * case.sizes["cols"]

    def traffic(self, case: Case) -> int:
        rows, cols, small_rows = case.sizes.values()
        return rows * (cols + 8) + 2 * cols + small_rows * (3 * cols + 4)
