"""What the engine's problems share."""

import numpy as np
from ml_dtypes import bfloat16

from academy.problems.base import Array, Buffer, Case, Expected, KernelProblem
from academy.problems.values import product_scale, signed, sum_tolerance
from academy.problems.work import Metric, ratio
from academy.simulator.records import Report

BF16 = "__nv_bfloat16"
#: A bf16 has eight significant bits, so rounding to the nearest errs by at most this share.
BF16_ROUNDING = 2.0**-8

WEIGHT_PASSES = Metric(
    "Passes over the weights", lambda w: ratio(w.loaded("weight"), w.array_bytes["weight"])
)
WEIGHT_BYTES_PER_LOAD = Metric(
    "Bytes per load of weights",
    lambda w: ratio(
        w.loaded("weight"),
        sum(w.arrays["weight"][f"global_load_bytes_{n}"] / n for n in (1, 2, 4, 8, 16)),
    ),
)


class Part(KernelProblem):
    """A function that the engine calls while it captures a graph."""

    def review(self, case: Case, report: Report) -> str | None:
        for counter, deed in [
            ("allocations", "allocates memory"),
            ("host_synchronizations", "waits for the GPU"),
        ]:
            if report.calls[counter]:
                return (
                    f"the values are right, but the call {deed}. A part may only queue work on "
                    "`stream`, because the engine captures it in a graph."
                )
        return None


def calling(parameters: str, body: str) -> str:
    """A wrapper that runs `body`, in which `stream` and these C++ parameters are in scope."""
    return (
        f"ACADEMY_EXPORT academy_entry({parameters}, cudaStream_t stream) {{\n"
        f"  return academy_guarded([&] {{ {body} }});\n"
        "}\n"
    )


def cases_of(names: str, *shapes: tuple[int, ...], variant: str = "") -> tuple[Case, ...]:
    return tuple(Case(dict(zip(names.split(), s, strict=True)), variant=variant) for s in shapes)


def sizes_of(case: Case) -> dict[str, np.int32]:
    return {name: np.int32(size) for name, size in case.sizes.items()}


def signed_bf16(rng: np.random.Generator, *shape: int) -> Buffer:
    return Buffer(signed(rng, *shape).astype(bfloat16))


def data_of(argument: object) -> Array:
    assert isinstance(argument, Buffer)
    return argument.data


def products(x: Array, weight: Array) -> Expected:
    """[tokens, rows], from exact operands summed in fp32."""
    return Expected(x @ weight.T, sum_tolerance(x.shape[1]) * product_scale(x, weight.T))


def rounded_once(value: Array, fp32_error: Array | float) -> Expected:
    """An fp32 result, stored as bf16."""
    return Expected(value, BF16_ROUNDING * np.abs(value) + (1 + BF16_ROUNDING) * fp32_error)


def shuffled_tables(rng: np.random.Generator, needed: Array, spare: int = 2) -> tuple[Array, int]:
    """A table for each count of pages, and the pages in all. Entries not in use lead nowhere."""
    pages = int(needed.sum()) + spare
    tables = np.full((len(needed), int(needed.max()) + 1), 1 << 20, np.int32)
    tables[np.arange(tables.shape[1]) < needed[:, None]] = rng.permutation(pages)[spare:]
    return tables, pages
