"""The k largest scores of each row and their positions, in any order."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType

import numpy as np

from academy.problems.base import (
    Arguments,
    Array,
    BaselineCall,
    Buffer,
    Case,
    DeviceArguments,
    Expected,
    KernelProblem,
    Mistake,
    buffers,
    forwarding_wrapper,
)
from academy.problems.baselines import torch_baseline, torch_view
from academy.problems.promises import Promise, at_most
from academy.problems.values import poisoned
from academy.problems.work import Metric, Work, moved

_NEGATIVE, _TIES, _EQUAL = "all negative", "many ties", "all equal"
_CLOSE, _RISING, _INFINITE = "differing in the last bits", "rising", "mostly minus infinity"


def _case(rows: int, cols: int, k: int, variant: str = "") -> Case:
    return Case({"rows": rows, "cols": cols, "k": k}, variant=variant)


def _scores(case: Case, rng: np.random.Generator) -> Array:
    rows, cols, k = case.sizes.values()
    scores = rng.standard_normal((rows, cols), dtype=np.float32)
    if case.variant == _NEGATIVE:
        return -np.exp(10 * scores)
    if case.variant == _TIES:
        return np.round(scores)
    if case.variant == _EQUAL:
        return np.repeat(scores[:, :1], cols, axis=1)
    if case.variant == _CLOSE:
        return (1 + 2.0**-23 * rng.integers(0, cols, scores.shape)).astype(np.float32)
    if case.variant == _RISING:
        return np.sort(scores)
    if case.variant == _INFINITE:
        scores[rng.random(scores.shape) > k / cols / 2] = -np.inf
        scores[:, -1] = np.inf
    return scores


def _inputs(arguments: Arguments) -> tuple[Array, int]:
    arrays = buffers(arguments)
    return arrays["scores"].data, arrays["values"].data.shape[1]


def _largest(scores: Array, k: int) -> tuple[Array, Array]:
    """Values and indices, largest first. Selection does no arithmetic, so fp32 is exact."""
    indices = np.array([np.argpartition(row, -k)[-k:].copy() for row in scores])
    return _largest_first(np.take_along_axis(scores, indices, axis=1), indices)


def _largest_first(values: Array, indices: Array) -> tuple[Array, Array]:
    order = np.lexsort((indices, -values))
    return np.take_along_axis(values, order, axis=1), np.take_along_axis(indices, order, axis=1)


def _stored_share(work: Work) -> float:
    return moved(work.counted, "global_store") / work.array_bytes["scores"]


class TopK(KernelProblem):
    name = "top-k"
    signature = """namespace hpc {
void top_k(const float* scores, float* values, int* indices, int rows, int cols, int k,
           cudaStream_t stream);
}"""
    wrapper = forwarding_wrapper("hpc::top_k", "const float*", "float*", "int*", *["int"] * 3)

    cases = (
        _case(1, 1, 1),
        _case(2, 5, 2),
        _case(3, 7, 7),
        _case(2, 9, 3, _NEGATIVE),
        _case(2, 40, 9, _TIES),
        # The threshold falls among zeros of both signs, which are equal as floats but not as bits.
        _case(2, 200, 120, _TIES),
        _case(3, 1031, 50),
        _case(3, 1031, 50),
        _case(1, 1031, 1024),
        _case(2, 2000, 100, _INFINITE),
        # Many rows, long enough that their instruction limit lets one thread walk 2,048 bins.
        _case(261, 128, 128),
        # Rows too long for shared memory, whose first digits do not thin them out.
        _case(2, 13_001, 1000, _NEGATIVE),
        _case(1, 13_001, 37, _EQUAL),
        _case(2, 13_002, 300, _CLOSE),
        _case(1, 20_000, 1024, _TIES),
        _case(1, 70_001, 1, _RISING),
    )
    debug_cases = (_case(1, 1, 1), _case(2, 70, 9, _TIES))
    budget_case = _case(2, 50_000, 256)
    full_cases = (_case(512, 128_000, 50), _case(1031, 30_011, 1024, _CLOSE))
    fixed_sizes = ("cols", "k")
    bench_cases = (
        _case(512, 128_000, 50),
        _case(512, 128_000, 1024),
        _case(8192, 4096, 32),
        _case(1, 4_000_000, 50),
    )
    baseline_name = "PyTorch (topk)"
    metrics = MappingProxyType(
        {"stored_share": Metric("Bytes stored, as a share of the scores", _stored_share, True)}
    )
    promises = (at_most("k", 1024), Promise("k is at most cols", lambda k, cols: k <= cols))

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        rows, _, k = case.sizes.values()
        return {
            "scores": Buffer(_scores(case, rng)),
            "values": poisoned(rows, k),
            "indices": poisoned(rows, k, dtype=np.int32),
            **{name: np.int32(size) for name, size in case.sizes.items()},
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        values, indices = _largest(*_inputs(arguments))
        exact = np.zeros(())
        return {"values": Expected(values, exact), "indices": Expected(indices, exact)}

    def canonical(self, arguments: Arguments, arrays: Mapping[str, Array]) -> Mapping[str, Array]:
        """Sorts each row. Any index that holds its value, once, stands for the reference's."""
        scores, k = _inputs(arguments)
        values, indices = _largest_first(arrays["values"], arrays["indices"])
        inside = np.clip(indices, 0, scores.shape[1] - 1)
        sound = (inside == indices) & (np.take_along_axis(scores, inside, axis=1) == values)
        repeated = np.diff(indices, axis=1, prepend=-1) == 0
        indices = np.where(sound, _largest(scores, k)[1], indices)
        # A repeat may be the very index that the reference has in that place.
        return {**arrays, "values": values, "indices": np.where(repeated, -1, indices)}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        scores, k = _inputs(arguments)
        for keys, what in [
            (scores.view(np.int32), "negative scores are ordered backwards: flip all their bits"),
            (-scores, "the smallest scores are selected"),
            (np.abs(scores), "the sign is ignored"),
            (scores.view(np.uint32), "raw bits are compared, which puts negative scores on top"),
        ]:
            chosen = np.take_along_axis(scores, np.argsort(keys)[:, -k:], axis=1)
            yield Mistake("values", -np.sort(-chosen), what)

    def flops(self, case: Case) -> int:
        return 0

    def traffic(self, case: Case) -> int:
        rows, cols, k = case.sizes.values()
        return 4 * rows * (cols + 2 * k)

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        rows, cols, k = case.sizes.values()
        scores = torch_view(arguments["scores"], np.float32, rows, cols)

        def select() -> dict[str, object]:
            values, indices = scores.topk(k, sorted=False)
            return {"values": values, "indices": indices.int()}

        return torch_baseline(select)
