"""O = softmax(scale Q K^T) V in fp32, for each head of each sequence."""

import math
from collections.abc import Iterator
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
    forwarding_wrapper,
)
from academy.problems.baselines import import_torch, torch_baseline, torch_view
from academy.problems.promises import Promise, one_of
from academy.problems.values import as_float64, poisoned, signed, sum_tolerance

_DRIVER = """
static void academy_drive(const float* academy_q, const float* academy_k, const float* academy_v,
                          float* academy_o, int academy_batch, int academy_heads,
                          int academy_length, int academy_width, float academy_scale,
                          int academy_causal, cudaStream_t academy_s) {
    tensorcraft::kernels::launch_flash_attention(academy_q, academy_k, academy_v, academy_o,
        academy_batch, academy_heads, academy_length, academy_width, academy_scale, academy_s,
        academy_causal != 0);
}
"""
_SIZES = ("batch_size", "num_heads", "seq_len", "head_dim")
_LARGE, _NEGATIVE = "scores in the hundreds", "every score far below zero"
#: Past this, `exp` leaves the range of fp32.
_LARGEST_EXPONENT = 80


def _case(*sizes: int, causal: bool = False, scale: float = 0, variant: str = "") -> Case:
    scalars = {"scale": scale or sizes[-1] ** -0.5, "causal": int(causal)}
    return Case(dict(zip(_SIZES, sizes, strict=True)), scalars, variant)


def _attend(q: Array, k: Array, v: Array, visible: Array) -> Array:
    """`visible[i, j]` says whether query i sees key j. One head at a time, to spare memory."""
    out, mask = np.empty_like(q), np.where(visible, 0, -np.inf)
    for head in np.ndindex(q.shape[:2]):
        scores = q[head] @ k[head].T + mask
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        out[head] = weights @ v[head] / weights.sum(axis=1, keepdims=True)
    return out


def _uncorrected(q: Array, k: Array, v: Array, visible: Array, tile: int) -> Array:
    """Each value keeps the weight that it had against the maximum of its own time."""
    scores = np.where(visible, q @ k.swapaxes(2, 3), -np.inf)
    keys = np.arange(len(visible))
    maxima = np.maximum.accumulate(scores, axis=3)[..., np.minimum(keys | tile - 1, keys[-1])]
    totals = np.exp(scores - maxima[..., -1:]).sum(axis=3, keepdims=True)
    return np.asarray(np.exp(scores - maxima) @ v / totals)


def _visible(length: int, causal: object) -> Array:
    return np.tri(length, k=0 if causal else length, dtype=bool)


class FlashAttention(KernelProblem):
    name = "flash-attention"
    signature = """namespace tensorcraft::kernels {
template <typename T>
void launch_flash_attention(const T* Q, const T* K, const T* V, T* O, int batch_size,
                            int num_heads, int seq_len, int head_dim, float scale,
                            cudaStream_t stream = 0, bool causal = false);
}"""
    wrapper = _DRIVER + forwarding_wrapper(
        "academy_drive", *["const float*"] * 3, "float*", *["int"] * 4, "float", "int"
    )

    cases = (
        _case(1, 1, 1, 32),
        _case(1, 1, 2, 64),
        _case(1, 1, 3, 64, causal=True),
        _case(2, 3, 5, 32, scale=0.3),
        _case(2, 3, 5, 32, scale=0.1, causal=True),
        _case(1, 1, 7, 32, scale=20, variant=_LARGE),
        _case(1, 1, 9, 32, variant=_NEGATIVE),
        # Several tiles of keys, so that the maximum moves, and several blocks of queries.
        _case(1, 2, 37, 128),
        _case(1, 1, 70, 128, causal=True),
        _case(1, 1, 70, 64, scale=15, variant=_LARGE),
        _case(1, 1, 133, 32),
        _case(2, 1, 67, 64, causal=True),
        _case(1, 1, 131, 32, causal=True, scale=20, variant=_LARGE),
        # More keys than a block has threads, or than a row of scores in shared memory might hold.
        _case(1, 1, 1027, 32, causal=True),
    )
    debug_cases = (_case(1, 1, 1, 32), _case(1, 1, 35, 32, causal=True))
    budget_case = _case(1, 1, 256, 64)
    full_cases = (_case(4, 16, 1024, 64), _case(2, 3, 2053, 128, causal=True))
    fixed_sizes = ("head_dim",)
    bench_cases = (
        _case(4, 16, 1024, 64),
        _case(4, 16, 1024, 64, causal=True, variant="masked"),
        _case(4, 16, 1024, 128),
        _case(4, 16, 1024, 32),
    )
    baseline_name = "PyTorch (scaled_dot_product_attention)"
    promises = (
        one_of("head_dim", 32, 64, 128),
        Promise(
            "batch_size * num_heads is at most 65,535",
            lambda batch_size, num_heads: batch_size * num_heads <= 65_535,
        ),
    )
    defaults = MappingProxyType({"scale": lambda sizes: sizes["head_dim"] ** -0.5, "causal": False})

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        shape = tuple(case.sizes.values())
        q, k, v = (signed(rng, *shape) for _ in range(3))
        if case.variant == _NEGATIVE:
            q[..., 0], k[..., 0] = 30, -30
        return {
            "q": Buffer(q),
            "k": Buffer(k),
            "v": Buffer(v),
            "o": poisoned(*shape),
            **{name: np.int32(size) for name, size in case.sizes.items()},
            "scale": np.float32(case.scalars["scale"]),
            "causal": np.int32(case.scalars["causal"]),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        q, k, v, scale = as_float64(arguments, "q", "k", "v", "scale")
        length, width = q.shape[2:]
        # An error in a score is a relative error in its weight. It follows the 2-norm of the
        # score's terms, and the weighted sum adds an error of its own.
        terms = scale * np.sqrt(q**2 @ (k**2).mean(axis=2)[..., None])
        share = sum_tolerance(width) * terms + sum_tolerance(length)
        value = _attend(scale * q, k, v, _visible(length, arguments["causal"]))
        return {"o": Expected(value, share * np.abs(v).max())}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        q, k, v, scale = as_float64(arguments, "q", "k", "v", "scale")
        (length, width), causal = q.shape[2:], arguments["causal"]
        visible = _visible(length, causal)
        yield Mistake("o", _attend(q, k, v, visible), "the scale is ignored")
        usual = "the scale is always 1 / sqrt(head_dim)"
        yield Mistake("o", _attend(q * width**-0.5, k, v, visible), usual)
        q = scale * q
        yield Mistake("o", _attend(q, k, v, _visible(length, not causal)), "`causal` is ignored")
        peaks = np.where(visible, q @ k.swapaxes(2, 3), -np.inf).max(axis=3, keepdims=True)
        for lost, what in [
            (peaks > _LARGEST_EXPONENT, "`exp` overflows: subtract the running maximum first"),
            (peaks < -_LARGEST_EXPONENT, "the running maximum starts at 0, not at minus infinity"),
        ]:
            yield Mistake("o", np.where(lost, np.nan, _attend(q, k, v, visible)), what)
        for tile in (1, 8, 16, 32, 64):
            forgotten = "the total is corrected when the maximum moves, but the sums are not"
            yield Mistake("o", _uncorrected(q, k, v, visible, tile), forgotten)
        if causal:
            yield Mistake("o", _attend(q, k, v, visible.T), "queries see the future, not the past")
            return
        for tile in (8, 16, 32, 64, 128):
            padding = [(0, 0), (0, 0), (0, -length % tile), (0, 0)]
            yield Mistake(
                "o",
                _attend(q, np.pad(k, padding), np.pad(v, padding), np.array(True)),
                "keys past the end get a score of 0. They need a score of minus infinity",
            )

    def flops(self, case: Case) -> int:
        length = case.sizes["seq_len"]
        twice_the_keys_seen = length + 1 if case.scalars["causal"] else 2 * length
        return 2 * math.prod(case.sizes.values()) * twice_the_keys_seen

    def traffic(self, case: Case) -> int:
        return 4 * 4 * math.prod(case.sizes.values())

    def baseline(self, case: Case, arguments: DeviceArguments) -> BaselineCall:
        attend = import_torch().nn.functional.scaled_dot_product_attention
        batch_size, num_heads, *head = case.sizes.values()
        # PyTorch puts the heads of its result inside the tokens. With one head, that is the same.
        shape = (batch_size * num_heads, 1, *head)
        q, k, v = (torch_view(arguments[name], np.float32, *shape) for name in "qkv")
        options = {"scale": case.scalars["scale"], "is_causal": bool(case.scalars["causal"])}
        return torch_baseline(lambda: {"o": attend(q, k, v, **options)})
