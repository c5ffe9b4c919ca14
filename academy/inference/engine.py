"""`mini_inference::InferenceEngine` from Python, in this process."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref, c_float, c_int, c_void_p
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from academy.arrays import Array, Buffer
from academy.backends import Card
from academy.backends.device import Device
from academy.errors import AcademyError
from academy.inference.weights import Weights, rope_tables
from academy.simulator import Limits, Report


@dataclass(frozen=True)
class Capacity:
    """As in sequences.hpp."""

    sequences: int
    step_tokens: int
    pages: int
    page_size: int = 16

    @classmethod
    def for_sequences(cls, sequences: int, tokens_each: int, step_tokens: int = 512) -> "Capacity":
        return cls(sequences, step_tokens, sequences * -(-tokens_each // cls.page_size))


class Request(NamedTuple):
    """As in step.hpp."""

    sequence: int
    tokens: Sequence[int]
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    random: float = 0.0


class _Request(ctypes.Structure):
    _fields_ = (
        *(("sequence", c_int), ("count", c_int), ("tokens", POINTER(c_int))),
        *(("temperature", c_float), ("top_k", c_int), ("top_p", c_float), ("random", c_float)),
    )


class _Matrix(ctypes.Structure):
    _fields_ = (("values", c_void_p), ("scales", c_void_p), ("rows", c_int), ("cols", c_int))


class _Model(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in ("vocabulary", "hidden", "intermediate", "layers")),
        *((name, c_int) for name in ("heads", "kv_heads", "head_size", "context")),
        ("epsilon", c_float),
        *((name, c_void_p) for name in ("embedding", "head", "norms", "cosines", "sines")),
        *((name, _Matrix) for name in ("qkv", "output", "gate_up", "down")),
    )


class Engine:
    """From `open_engine`. engine.hpp describes the methods, which here raise AcademyError."""

    def __init__(
        self,
        library: ctypes.CDLL,
        device: Device,
        weights: Weights,
        capacity: Capacity,
        resources: ExitStack,
        after_call: Callable[[], None],
    ) -> None:
        self.capacity, self.config = capacity, weights.config
        #: The most tokens that a sequence can be given.
        self.context = min(self.config.context, capacity.pages * capacity.page_size)
        self._library, self._device, self._after_call = library, device, after_call
        self._handle, self._latest_requests = c_void_p(), 0
        model = _upload(weights, self.context, device, resources)
        sizes = (c_int * 4)(*astuple(capacity))
        self._call("create", byref(self._handle), byref(model), sizes, c_void_p(device.stream))
        resources.callback(library.engine_destroy, self._handle)

    def join(self, max_tokens: int) -> int | None:
        """None if the sequence has to wait."""
        sequence = c_int()
        self._call("join", self._handle, max_tokens, byref(sequence))
        return sequence.value if sequence.value >= 0 else None

    def leave(self, sequence: int) -> None:
        self._call("leave", self._handle, sequence)

    def prefill(self, requests: Sequence[Request]) -> list[int]:
        return self._step("prefill", requests)

    def decode(self, requests: Sequence[Request]) -> list[int]:
        return self._step("decode", requests)

    def logits(self) -> Array:
        address = c_void_p()
        self._call("logits", self._handle, byref(address))
        like = np.empty((self._latest_requests, self.config.vocabulary), np.float32)
        return self._device.download(address.value or 0, like)

    def _step(self, name: str, requests: Sequence[Request]) -> list[int]:
        count = len(requests)
        packed, chosen = (_Request * count)(), (c_int * count)()
        for i, (sequence, tokens, *sampling) in enumerate(requests):
            packed[i] = _Request(sequence, len(tokens), (c_int * len(tokens))(*tokens), *sampling)
        self._call(name, self._handle, packed, count, chosen)
        self._latest_requests = count
        return list(chosen)

    def _call(self, name: str, *arguments: object) -> None:
        function = getattr(self._library, f"engine_{name}")
        function.restype = ctypes.c_char_p
        error = function(*arguments)
        self._after_call()
        if error:
            raise AcademyError(f"The engine's {name} failed: {error.decode(errors='replace')}.")


@contextmanager
def open_engine(
    library: Path,
    card: Card | None,
    weights: Weights,
    capacity: Capacity,
    *,
    on_report: Callable[[Report], None] | None = None,
) -> Iterator[Engine]:
    """`library` is from `link_engine`, for the same card or for the simulator.

    The simulator's checkers and counters are off, unless `on_report` wants its report on each call.
    """
    with ExitStack() as resources:
        device: Device
        after_call: Callable[[], None]
        if card:
            from academy.backends.gpu import GpuDevice

            device, after_call = GpuDevice(), lambda: None
            _check_room(weights, device.free_bytes(), card)
        else:
            device, after_call = _simulated(resources, on_report)
        yield Engine(device.load(library), device, weights, capacity, resources, after_call)


def _check_room(weights: Weights, free_bytes: int, card: Card) -> None:
    arrays = {id(a): a for a in (weights.embedding, weights.head, *weights.matrices.values())}
    if (needed := sum(array.nbytes for array in arrays.values())) > free_bytes:
        raise AcademyError(
            f"The weights take {needed >> 20:,} MiB, and the {card.name} has "
            f"{free_bytes >> 20:,} MiB free."
        )


def _simulated(
    resources: ExitStack, on_report: Callable[[Report], None] | None
) -> tuple[Device, Callable[[], None]]:
    from academy.backends.sim import SimDevice
    from academy.simulator import Simulator

    limits = Limits(device_bytes=psutil.virtual_memory().available)
    simulator = resources.enter_context(Simulator(limits=limits, checks=on_report is not None))

    def review() -> None:
        report = simulator.take_report()
        if on_report:
            on_report(report)
        for finding in report.findings:
            if finding.severity == "error":
                where = f"{finding.file}:{finding.line}: " if finding.line else ""
                raise AcademyError(f"The simulator stopped: {where}{finding.message}")

    return SimDevice(simulator), review


def _upload(weights: Weights, context: int, device: Device, resources: ExitStack) -> _Model:
    def place(name: str, array: Array) -> int:
        address = device.upload(name, Buffer(array))
        resources.callback(device.free, address)
        return address

    c = weights.config
    embedding = place("embedding", weights.embedding)
    cosines, sines = rope_tables(context, c.head_size, c.rope_theta)
    matrices = {
        name: _Matrix(
            place(name, stack),
            place(f"{name} scales", weights.scales[name]) if weights.scales else None,
            *stack.shape[1:],
        )
        for name, stack in weights.matrices.items()
    }
    return _Model(
        *(c.vocabulary, c.hidden, c.intermediate, c.layers, c.heads, c.kv_heads, c.head_size),
        context=context,
        epsilon=c.epsilon,
        embedding=embedding,
        head=embedding if c.tied else place("head", weights.head),
        norms=place("norms", weights.norms),
        cosines=place("cosines", cosines),
        sines=place("sines", sines),
        **matrices,
    )
