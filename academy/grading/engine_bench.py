"""Timing the reference engine beside PyTorch, on generated weights of SmolLM2-135M's shape.

Times are by the host's clock, and on both sides each step ends with its tokens in a Python list.
"""

import time
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from academy.arrays import Array
from academy.backends import Card
from academy.grading.bench import Result, SolutionError
from academy.inference.engine import Capacity, Engine, Request, open_engine
from academy.inference.generated import SMOLLM2_135M, generate_weights
from academy.inference.parts import link_engine
from academy.inference.torch_llama import TorchLlama
from academy.inference.weights import Weights

PROMPT, STEPS, BATCH, LONG_PROMPT, LONG_CONTEXT = 128, 128, 32, 512, 1920
_PREFILL_ROUNDS = 11
#: Of the logits, relative, in the 2-norm. PyTorch keeps the residual stream in bf16, which costs it
#: about 0.03, and int8 weights cost as much again. A wrong rotation or page gives 0.3 or more.
_LARGEST_ERROR = 0.1
_GRAPH, _COMPILED = "PyTorch with a CUDA graph", "torch.compile with a CUDA graph"


class _Timing(NamedTuple):
    #: The median for one step.
    seconds: float
    #: After the first step, up to which both sides have had the same tokens.
    logits: Array


def bench_engine(card: Card, *, compiled: bool = False) -> Iterator[Result]:
    """`compiled` adds torch.compile at batch 1, which is then the headline."""
    rng = np.random.default_rng(0)
    weights, library = generate_weights(SMOLLM2_135M, rng), link_engine({}, card)
    prompts = rng.integers(SMOLLM2_135M.vocabulary, size=(BATCH, PROMPT + 1))
    long_prompt = rng.integers(SMOLLM2_135M.vocabulary, size=(1, LONG_PROMPT))
    history = rng.integers(SMOLLM2_135M.vocabulary, size=(1, LONG_CONTEXT + 1))
    capacity = Capacity.for_sequences(BATCH, PROMPT + STEPS, LONG_CONTEXT)
    with open_engine(library, card, weights, capacity) as engine:
        alone, batched = _decode(engine, prompts[:1]), _decode(engine, prompts)
        late, prefill = _decode(engine, history), _prefill(engine, long_prompt)
    with open_engine(library, card, weights.quantized(), capacity) as engine:
        int8 = _decode(engine, prompts[:1])

    decode = f"decode, context={PROMPT}-{PROMPT + STEPS}"
    graph = _torch_decode(weights, prompts[:1])
    if compiled:
        tuned = _torch_decode(weights, prompts[:1], compiled=True)
        yield _result(f"batch=1, {decode}", 1, alone, tuned, _COMPILED, headline=True)
    yield _result(f"batch=1, {decode}", 1, alone, graph, headline=not compiled)
    yield _result(f"batch=1, int8, {decode}", 1, int8, graph, weight_bytes=1)
    case = f"batch=1, decode, context={LONG_CONTEXT}-{LONG_CONTEXT + STEPS}"
    yield _result(case, 1, late, _torch_decode(weights, history))
    yield _result(f"batch={BATCH}, {decode}", BATCH, batched, _torch_decode(weights, prompts))
    theirs = _torch_prefill(weights, long_prompt)
    yield _result(f"prefill, tokens={LONG_PROMPT}", LONG_PROMPT, prefill, theirs, logit_rows=1)


def _result(
    case: str,
    tokens: int,
    ours: _Timing,
    theirs: _Timing,
    baseline: str = _GRAPH,
    *,
    headline: bool = False,
    weight_bytes: int = 2,
    logit_rows: int | None = None,
) -> Result:
    error = np.linalg.norm(ours.logits - theirs.logits) / np.linalg.norm(theirs.logits)
    if not error < _LARGEST_ERROR:
        raise SolutionError(f"engine at {case}: its logits differ from PyTorch's by {error:.2g}.")
    config = SMOLLM2_135M
    head = config.vocabulary * config.hidden
    return Result(
        exercise="engine",
        case=f"{case}, generated weights",
        seconds=ours.seconds,
        baseline=baseline,
        baseline_seconds=theirs.seconds,
        ratio=theirs.seconds / ours.seconds,
        headline=headline,
        tokens=tokens,
        flops=2 * (tokens * config.layer_weights + (logit_rows or tokens) * head),
        bytes=weight_bytes * config.layer_weights + 2 * head,
    )


def _median_seconds(step: Callable[[], object], count: int) -> float:
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def _join(engine: Engine, max_tokens: int) -> int:
    sequence = engine.join(max_tokens)
    assert sequence is not None
    return sequence


def _decode(engine: Engine, prompts: Array) -> _Timing:
    sequences = [_join(engine, len(prompt) - 1 + STEPS) for prompt in prompts]
    for sequence, prompt in zip(sequences, prompts, strict=True):
        engine.prefill([Request(sequence, prompt[:-1].tolist())])
    tokens = prompts[:, -1].tolist()

    def step() -> None:
        tokens[:] = engine.decode([Request(s, [t]) for s, t in zip(sequences, tokens, strict=True)])

    step()
    logits = engine.logits()
    seconds = _median_seconds(step, STEPS - 1)
    for sequence in sequences:
        engine.leave(sequence)
    return _Timing(seconds, logits)


def _prefill(engine: Engine, prompts: Array) -> _Timing:
    prompt = prompts[0].tolist()

    def step() -> None:
        sequence = _join(engine, len(prompt))
        engine.prefill([Request(sequence, prompt)])
        engine.leave(sequence)

    return _Timing(_median_seconds(step, _PREFILL_ROUNDS), engine.logits())


def _torch_decode(weights: Weights, prompts: Array, *, compiled: bool = False) -> _Timing:
    length = prompts.shape[1] - 1
    model = TorchLlama(weights, len(prompts), length + STEPS)
    given = model.torch.as_tensor(prompts, device="cuda")
    tokens, position = given[:, -1:].clone(), model.slots[length : length + 1].clone()
    model.logits(given[:, :-1], model.slots[:length])
    if compiled:
        model.compile()

    def advance() -> Any:
        logits = model.logits(tokens, position)
        tokens.copy_(logits.argmax(dim=-1, keepdim=True))
        position.add_(1)
        return logits

    replay = model.graphed(advance)
    tokens.copy_(given[:, -1:])
    position.fill_(length)
    logits = replay().float().cpu().numpy()
    return _Timing(_median_seconds(lambda: (replay(), tokens.tolist()), STEPS - 1), logits)


def _torch_prefill(weights: Weights, prompts: Array) -> _Timing:
    model = TorchLlama(weights, 1, LONG_PROMPT)
    given = model.torch.as_tensor(prompts, device="cuda")
    replay = model.graphed(lambda: model.logits(given, model.slots))
    seconds = _median_seconds(lambda: replay().argmax(dim=-1).tolist(), _PREFILL_ROUNDS)
    return _Timing(seconds, replay().float().cpu().numpy())
