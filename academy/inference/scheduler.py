"""Continuous batching: sequences join when the cache has room for them, and leave when they end."""

import math
import random
from collections import deque
from collections.abc import Collection, Generator, Iterable
from dataclasses import dataclass, field

from academy.errors import AcademyError
from academy.inference.engine import Engine, Request

_RANDOM_BITS = 24  # As many as a float holds, so that none rounds up to 1.


@dataclass
class Sampler:
    """How one sequence chooses. It has random numbers of its own, so a batch cannot change them."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise AcademyError(f"The temperature must be 0 or more, not {self.temperature:g}.")
        if not 0 <= self.top_k < 2**31:
            raise AcademyError(
                f"Top-k must be from 0, for no limit, to 2^31 - 1, not {self.top_k}."
            )
        if not 0 < self.top_p <= 1:
            raise AcademyError(f"Top-p must be above 0 and at most 1, not {self.top_p:g}.")
        self._numbers = random.Random(self.seed)

    def draw(self) -> tuple[float, int, float, float]:
        number = self._numbers.getrandbits(_RANDOM_BITS) / 2**_RANDOM_BITS
        return min(self.temperature, 1e30), self.top_k, self.top_p, number


@dataclass(eq=False)
class Job:
    """A prompt to continue. `tokens` grows, until one is in `stop` or there are `max_length`."""

    tokens: list[int]
    max_length: int
    sampler: Sampler = field(default_factory=Sampler)
    stop: Collection[int] = ()
    #: Its number in the engine, and how many of its tokens the engine has. A job that comes with a
    #: number goes on from there, and does not leave.
    sequence: int | None = None
    given: int = 0


def run_jobs(engine: Engine, jobs: Iterable[Job]) -> Generator[tuple[Job, int], None, None]:
    """Each new token, with its job. Jobs start in order, so a long one cannot be starved."""
    waiting = deque(jobs)
    for job in waiting:
        if not 0 < len(job.tokens) < job.max_length <= engine.context + 1:
            raise AcademyError(
                f"Cannot continue {len(job.tokens):,} tokens to {job.max_length:,}: a sequence "
                f"needs a prompt, and has room for {engine.context:,} tokens."
            )
    running: dict[Job, int] = {}
    try:
        while waiting or running:
            while waiting and (sequence := _admit(engine, waiting[0])) is not None:
                running[waiting.popleft()] = sequence
            if not running:
                raise AcademyError("The cache is full of sequences that are not among these jobs.")
            for job, token in _step(engine, running):
                job.tokens.append(token)
                if token in job.stop or len(job.tokens) == job.max_length:
                    _release(engine, job, running.pop(job))
                yield job, token
    finally:
        for job, sequence in running.items():
            _release(engine, job, sequence)


def _admit(engine: Engine, job: Job) -> int | None:
    # The last token is chosen, but never given to the engine.
    return engine.join(job.max_length - 1) if job.sequence is None else job.sequence


def _release(engine: Engine, job: Job, sequence: int) -> None:
    if job.sequence is None:
        engine.leave(sequence)


def _step(engine: Engine, running: dict[Job, int]) -> list[tuple[Job, int]]:
    """Every job gets a token in, so none stalls, and prompts share what is left of the step."""
    spare = engine.capacity.step_tokens - len(running)
    requests = []
    for job, sequence in running.items():
        tokens = job.tokens[job.given : job.given + 1 + spare]
        spare -= len(tokens) - 1
        job.given += len(tokens)
        sampling = job.sampler.draw() if job.given == len(job.tokens) else (0.0, 0, 1.0, 0.0)
        requests.append(Request(sequence, tokens, *sampling))
    decoding = all(len(request.tokens) == 1 for request in requests)
    chosen = engine.decode(requests) if decoding else engine.prefill(requests)
    return [
        (j, token) for j, token in zip(running, chosen, strict=True) if j.given == len(j.tokens)
    ]
