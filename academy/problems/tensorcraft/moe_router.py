"""Each token's best experts, best first, and a softmax over their logits."""

from collections.abc import Iterator

import numpy as np

from academy.problems.base import (
    EPSILON,
    Arguments,
    Array,
    BaselineCall,
    Buffer,
    Case,
    DeviceArguments,
    Expected,
    KernelProblem,
    Mistake,
    forwarding_wrapper,
)
from academy.problems.baselines import torch_baseline, torch_view
from academy.problems.promises import Promise, at_most
from academy.problems.values import as_float64, poisoned

_TIES, _LARGE, _NEGATIVE = "equal logits", "large logits", "logits far below zero"
_MASKED, _CLOSE = "most logits minus infinity", "logits that differ in the last bits"


def _case(batch_size: int, num_experts: int, top_k: int, variant: str = "") -> Case:
    sizes = {"batch_size": batch_size, "num_experts": num_experts, "top_k": top_k}
    return Case(sizes, variant=variant)


def _softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _best(logits: Array, top_k: Array) -> Array:
    return np.argsort(-logits, axis=1, kind="stable")[:, : int(top_k)]


class MoeRouter(KernelProblem):
    name = "moe-router"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void launch_moe_router(const T* gate_logits, int* expert_indices, float* expert_weights,
                       int batch_size, int num_experts, int top_k, cudaStream_t stream = 0);
}"""
    wrapper = forwarding_wrapper(
        "tensorcraft::kernels::launch_moe_router", "const float*", "int*", "float*", *["int"] * 3
    )

    cases = (
        _case(1, 1, 1),
        _case(2, 3, 2),
        _case(5, 8, 2),
        _case(5, 8, 2),
        _case(3, 5, 5),
        _case(3, 8, 3, _LARGE),
        _case(3, 8, 3, _NEGATIVE),
        _case(4, 8, 4, _TIES),
        _case(4, 7, 4, _MASKED),
        # More experts than lanes, so that ties and repeated winners also fall within one lane.
        _case(9, 33, 6),
        _case(7, 100, 32, _TIES),
        _case(7, 70, 9, _MASKED),
        _case(2, 70, 9, _CLOSE),
        _case(33, 255, 8),
        _case(6, 256, 32),
        _case(5, 384, 8),
        # More tokens than 1,024 blocks of 256 have warps.
        _case(8209, 33, 1),
    )
    debug_cases = (_case(1, 1, 1), _case(5, 40, 3), _case(2, 7, 4, _MASKED))
    budget_case = _case(64, 128, 8)
    full_cases = (_case(65_536, 256, 8), _case(300_007, 9, 2, _TIES))
    fixed_sizes = ("num_experts", "top_k")
    bench_cases = (_case(65_536, 256, 8), _case(65_536, 64, 6), _case(65_536, 8, 2))
    baseline_name = "PyTorch (topk, then softmax)"
    promises = (
        at_most("num_experts", 384),
        at_most("top_k", 32),
        Promise("top_k is at most num_experts", lambda top_k, num_experts: top_k <= num_experts),
    )

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        tokens, experts, top_k = case.sizes.values()
        # Ranks keep a row's logits apart, except where a variant wants ties.
        ranks = rng.permuted(np.tile(np.arange(experts, dtype=np.float32), (tokens, 1)), axis=1)
        logits = (ranks + rng.random(ranks.shape, dtype=np.float32) / 2) * (8 / experts) - 4
        if case.variant == _TIES:
            logits = np.floor(logits / 3)
            # -0 ties with 0, although their bits differ.
            logits[(logits == 0) & (ranks % 2 == 0)] = -0.0
        elif case.variant == _CLOSE:
            logits = 1 + np.float32(EPSILON) * ranks
        elif case.variant == _MASKED:
            logits[ranks < experts - 2] = -np.inf
        elif case.variant in (_LARGE, _NEGATIVE):
            logits += 200 if case.variant == _LARGE else -200
        return {
            "gate_logits": Buffer(logits),
            "expert_indices": poisoned(tokens, top_k, dtype=np.int32),
            "expert_weights": poisoned(tokens, top_k),
            **{name: np.int32(size) for name, size in case.sizes.items()},
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        logits, top_k = as_float64(arguments, "gate_logits", "top_k")
        best = _best(logits, top_k)
        weights = _softmax(np.take_along_axis(logits, best, axis=1))
        # Logits differ by up to 8, which costs a fast exponential about 12 roundings. The rest is
        # for the sum and the division.
        return {
            "expert_indices": Expected(best, np.zeros(())),
            "expert_weights": Expected(weights, (32 + top_k) * EPSILON * weights),
        }

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        logits, top_k = as_float64(arguments, "gate_logits", "top_k")
        best = _best(logits, top_k)
        backwards = logits.shape[1] - 1 - _best(logits[:, ::-1], top_k)
        for value, what in [
            (np.broadcast_to(best[:, :1], best.shape), "a winner stays in the running"),
            (backwards, "a tie goes to the higher index"),
            (np.sort(best, axis=1), "the experts are in order of index, not best first"),
        ]:
            yield Mistake("expert_indices", value, what)
        for value, what in [
            (_softmax(logits), "the softmax is over all experts, not over the chosen ones"),
            (logits, "the logits are stored without a softmax"),
        ]:
            yield Mistake("expert_weights", np.take_along_axis(value, best, axis=1), what)

    def flops(self, case: Case) -> int:
        return 0

    def traffic(self, case: Case) -> int:
        tokens, experts, top_k = case.sizes.values()
        return 4 * tokens * (experts + 2 * top_k)

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        tokens, experts, top_k = case.sizes.values()
        logits = torch_view(arguments["gate_logits"], np.float32, tokens, experts)

        def route() -> dict[str, object]:
            values, indices = logits.topk(top_k)
            return {"expert_indices": indices.int(), "expert_weights": values.softmax(1)}

        return torch_baseline(route)
