"""Choosing a token from logits: greedily, or with a temperature, top-k and top-p."""

from collections.abc import Iterator

import numpy as np

from academy.inference.reference import softmax
from academy.problems.base import Arguments, Array, Buffer, Case, Expected, Mistake
from academy.problems.inference._parts import Part, calling, cases_of, sizes_of
from academy.problems.promises import Promise
from academy.problems.values import as_float64, poisoned

_SIZES = "sequences vocabulary"
_TIES, _MASKED, _LARGE, _NEGATIVE = "tied logits", "-inf logits", "large logits", "negative logits"
_GREEDY, _EXTREMES, _BOTH = "greedy", "random at 0 and near 1", "top-k and top-p"
_FLAT = "thousands of likely tokens"
#: The sequences take turns at these: whether each is greedy, has a top-k, and has a top-p.
_SETTINGS = [(0, 1, 1), (1, 0, 0), (0, 0, 1), (0, 1, 0), (0, 0, 0), (0, 1, 1), (1, 1, 1)]
#: Thresholds are drawn inside tokens at least this likely, and a tenth of that from their edges,
#: which is far beyond any rounding of an fp32 sum. So exactly one token is right.
_SAFE_PROBABILITY = 2e-3
_NEAR_1 = 1 - 2.0**-24


def probabilities(logits: Array, temperature: float, top_k: int, top_p: float) -> Array:
    """As transformers has them, except that tokens with equal logits stay or go together."""
    descending = np.sort(logits)[::-1]
    floor = descending[top_k - 1] if 0 < top_k < len(logits) else -np.inf
    if top_p < 1:
        kept = descending[descending >= floor]
        floor = kept[np.argmax(np.cumsum(softmax(kept / temperature)) >= top_p)]
    return softmax(np.where(logits >= floor, logits / temperature, -np.inf))


def choose(logits: Array, temperature: float, top_k: int, top_p: float, random: float) -> int:
    if temperature == 0:
        return int(np.argmax(logits))
    shares = probabilities(logits, temperature, int(top_k), top_p)
    return int(np.argmax(np.cumsum(shares) > random))


class Sampling(Part):
    name = "sampling"
    signature = """namespace mini_inference {
void sample(const float* logits, Sampling sampling, int* chosen, int sequences, int vocabulary,
            cudaStream_t stream);
}"""
    wrapper = calling(
        "const float* logits, const float* temperature, const int* top_k, const float* top_p, "
        "const float* random, int* chosen, int sequences, int vocabulary",
        "mini_inference::sample(logits, {temperature, top_k, top_p, random}, chosen, sequences,"
        " vocabulary, stream);",
    )

    debug_cases = (*cases_of(_SIZES, (1, 1), (2, 5)), *cases_of(_SIZES, (1, 70), variant=_GREEDY))
    cases = (
        *debug_cases,
        *cases_of(_SIZES, (14, 9), (14, 9), (32, 45), (7, 1024), (7, 2053), (2, 66_001)),
        *(cases_of(_SIZES, (7, 300), variant=v)[0] for v in (_TIES, _MASKED, _LARGE, _NEGATIVE)),
        *cases_of(_SIZES, (12, 300), variant=_EXTREMES),
        *cases_of(_SIZES, (4, 2600), variant=_FLAT),
        *cases_of(_SIZES, (6, 2500), variant=_GREEDY),
    )
    budget_case = cases_of(_SIZES, (1, 4096), variant=_BOTH)[0]
    full_cases = cases_of(_SIZES, (32, 49_152), (7, 128_256))
    fixed_sizes = ("sequences",)
    bench_cases = full_cases[:1]
    promises = (
        Promise("no temperature is negative", lambda temperature: temperature.min() >= 0),
        Promise("0 <= random < 1", lambda random: 0 <= random.min() <= random.max() < 1),
    )

    def arguments(self, case: Case, rng: np.random.Generator) -> Arguments:
        logits = _draw_logits(case, rng)
        settings = [_draw_settings(case, s, row, rng) for s, row in enumerate(logits.astype(float))]
        temperature, top_k, top_p, random = zip(*settings, strict=True)
        return {
            "logits": Buffer(logits),
            "temperature": Buffer(np.array(temperature, np.float32)),
            "top_k": Buffer(np.array(top_k, np.int32)),
            "top_p": Buffer(np.array(top_p, np.float32)),
            "random": Buffer(np.array(random, np.float32)),
            "chosen": poisoned(len(logits), dtype=np.int32),
            **sizes_of(case),
        }

    def expected(self, arguments: Arguments) -> dict[str, Expected]:
        chosen = _chosen(arguments)
        return {"chosen": Expected(chosen, np.zeros_like(chosen))}

    def mistakes(self, arguments: Arguments) -> Iterator[Mistake]:
        temperature, top_k, top_p = as_float64(arguments, "temperature", "top_k", "top_p")
        logits, random = as_float64(arguments, "logits", "random")
        for rows, token, what in [
            (random == 0, 0, "the walk stops when its sum equals the goal, even at no weight"),
            (random == _NEAR_1, logits.shape[1] - 1, "rounding lets the walk run off the row"),
        ]:
            yield Mistake("chosen", np.where(rows, token, _chosen(arguments)), what)
        for name, values, what in [
            ("temperature", np.sign(temperature), "the temperature is ignored"),
            ("temperature", 0 * temperature, "every sequence is greedy"),
            ("top_k", top_k + (top_k > 0), "top-k keeps one token too many"),
            ("top_k", top_k - (top_k > 1), "top-k keeps one token too few"),
            ("top_k", 0 * top_k, "top_k is ignored"),
            ("top_p", np.ones_like(top_p), "top_p is ignored"),
        ]:
            yield Mistake("chosen", _chosen({**arguments, name: Buffer(values)}), what)

    def flops(self, case: Case) -> int:
        return 0

    def traffic(self, case: Case) -> int:
        return 4 * case.sizes["sequences"] * (case.sizes["vocabulary"] + 5)


def _chosen(arguments: Arguments) -> Array:
    columns = as_float64(arguments, "logits", "temperature", "top_k", "top_p", "random")
    return np.array([choose(*row) for row in zip(*columns, strict=True)], np.float64)


def _draw_logits(case: Case, rng: np.random.Generator) -> Array:
    sequences, vocabulary = case.sizes.values()
    logits = rng.normal(0, 1 if vocabulary < 100 else 3, (sequences, vocabulary))
    # A kernel that never reaches the end of a row must miss something that counts.
    logits[:, -1] = logits.max(axis=1) + rng.uniform(-0.5, 0.5, sequences)
    if case.variant in (_TIES, _GREEDY):
        logits = np.minimum(np.round(logits), np.round(logits.max(axis=1, keepdims=True)) - 2)
    if case.variant == _GREEDY:
        # However a row is shared out, the thread with the first of its ties has later ones too.
        for row, start in zip(logits, (1, vocabulary // 9), strict=False):
            row[start:] = row.max() + 1
    if case.variant == _EXTREMES:
        # Neither end survives, so a walk that stops at once or falls off the row is wrong.
        logits[:, [0, -1]] = -20
    if case.variant == _FLAT:
        logits = rng.permuted(np.tile(np.linspace(0, 0.3, vocabulary), (sequences, 1)), axis=1)
    if case.variant == _MASKED:
        logits[:, :-1][rng.random((sequences, vocabulary - 1)) < 0.8] = -np.inf
        logits[:, :40] = -np.inf
    return (logits + {_LARGE: 500, _NEGATIVE: -500}.get(case.variant, 0)).astype(np.float32)


def _draw_settings(
    case: Case, sequence: int, logits: Array, rng: np.random.Generator
) -> tuple[float, int, float, float]:
    greedy, has_k, has_p = _SETTINGS[sequence % len(_SETTINGS)]
    temperature = float(np.float32(rng.choice([rng.uniform(0.5, 0.8), rng.uniform(1.2, 1.4)])))
    if case.variant == _EXTREMES:
        # Whether a walk falls short of its total is a matter of rounding, so many rows try.
        return 4.0, 60, 1.0, _NEAR_1 if sequence else 0.0
    if case.variant == _FLAT:
        return _broad_settings(logits, temperature, has_k, has_p, rng)
    top_k, top_p = int(rng.integers(1, 13)) if has_k else 0, 1.0
    if case.variant == _BOTH:
        top_k = 200
    if case.variant == _MASKED and has_k and not has_p:
        top_k = len(logits) - 1  # More than there are finite logits.
    if has_p:
        shares = np.sort(probabilities(logits, temperature, top_k, 1))[::-1]
        top_p = _inside(shares, rng.choice(_safe(shares)), rng)
    shares = probabilities(logits, temperature, top_k, top_p)
    # The least likely survivor is the one that a slip at a threshold loses.
    safe = _safe(shares)
    token = safe[np.argmin(shares[safe])] if rng.random() < 0.5 else rng.choice(safe)
    is_greedy = greedy or case.variant == _GREEDY
    return 0.0 if is_greedy else temperature, top_k, top_p, _inside(shares, token, rng)


def _broad_settings(
    logits: Array, temperature: float, has_k: int, has_p: int, rng: np.random.Generator
) -> tuple[float, int, float, float]:
    """Most tokens stay, which no list of the best few can hold."""
    top_k, top_p = len(logits) - int(rng.integers(50, 150)) if has_k else 0, 1.0
    if has_p:
        shares = np.sort(probabilities(logits, temperature, top_k, 1))[::-1]
        top_p = _inside(shares, len(logits) - int(rng.integers(200, 400)), rng)
    shares = probabilities(logits, temperature, top_k, top_p)
    last = int(np.argmin(np.where(shares > 0, shares, 1)))
    return temperature, top_k, top_p, _inside(shares, last, rng)


def _safe(shares: Array) -> Array:
    return np.flatnonzero(shares >= min(_SAFE_PROBABILITY, shares.max()))


def _inside(shares: Array, index: int, rng: np.random.Generator) -> float:
    return float(np.float32(shares[:index].sum() + shares[index] * rng.uniform(0.1, 0.9)))
