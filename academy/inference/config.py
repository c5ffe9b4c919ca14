"""The shape of a model, from its config.json."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from academy.course.files import read_bytes
from academy.course.manifest import is_number
from academy.errors import AcademyError

ARCHITECTURE = "LlamaForCausalLM"
HEAD_SIZES = (32, 64, 128)
WIDEST = 8192
#: The sampler counts tokens in fp32.
_LARGEST_VOCABULARY = 1 << 24
#: Settings that would change the arithmetic, with the one value that the kernels implement.
_FIXED = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "quantization_config": None,
}


@dataclass(frozen=True)
class Config:
    vocabulary: int
    hidden: int
    intermediate: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    #: The most tokens in a sequence.
    context: int
    epsilon: float = 1e-5
    rope_theta: float = 10_000.0
    #: Whether the embedding table is also the matrix that makes the logits.
    tied: bool = True

    def matrices(self) -> dict[str, tuple[int, int]]:
        """The rows and columns of a layer's matrices, as the engine stacks them."""
        return {
            "qkv": ((self.heads + 2 * self.kv_heads) * self.head_size, self.hidden),
            "output": (self.hidden, self.heads * self.head_size),
            "gate_up": (2 * self.intermediate, self.hidden),
            "down": (self.hidden, self.intermediate),
        }

    @property
    def layer_weights(self) -> int:
        """The elements of all layers' matrices."""
        return self.layers * sum(rows * cols for rows, cols in self.matrices().values())

    def to_json(self) -> dict[str, Any]:
        return {
            "architectures": [ARCHITECTURE],
            "model_type": "llama",
            "vocab_size": self.vocabulary,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_size,
            "max_position_embeddings": self.context,
            "rms_norm_eps": self.epsilon,
            "rope_theta": self.rope_theta,
            "tie_word_embeddings": self.tied,
        }


def read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(read_bytes(path))
    except ValueError as error:
        raise AcademyError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(document, dict):
        raise AcademyError(f"{path} must hold a JSON object.")
    return document


def read_config(path: Path) -> Config:
    """What config.json leaves out has the value that transformers gives it."""
    fields = {name: value for name, value in read_json(path).items() if value is not None}
    try:
        return _parse(fields)
    except AcademyError as error:
        raise AcademyError(f"{path}: {error}") from None


def _parse(fields: Mapping[str, Any]) -> Config:
    def count(name: str, default: int | None = None) -> int:
        value = fields.get(name, default)
        if type(value) is not int or not 0 < value < 2**31:
            raise AcademyError(f"'{name}' must be a whole number above 0, not {value!r}.")
        return value

    def positive(name: str, value: Any) -> float:
        if not is_number(value) or value <= 0:
            raise AcademyError(f"'{name}' must be a number above 0, not {value!r}.")
        return float(value)

    named = fields.get("architectures") or [ARCHITECTURE]
    if fields.get("model_type") != "llama" or named != [ARCHITECTURE]:
        found = fields.get("architectures") or fields.get("model_type")
        raise AcademyError(f"the architecture is {found!r}. The engine runs only {ARCHITECTURE}.")
    rope = _rope_settings(fields)
    for name, only in _FIXED.items():
        if (value := rope.get(name, fields.get(name, only))) != only:
            raise AcademyError(f"the engine does not support {name} = {json.dumps(value)}.")
    hidden, heads = count("hidden_size"), count("num_attention_heads")
    config = Config(
        vocabulary=count("vocab_size"),
        hidden=hidden,
        intermediate=count("intermediate_size"),
        layers=count("num_hidden_layers"),
        heads=heads,
        kv_heads=count("num_key_value_heads", heads),
        head_size=count("head_dim", hidden // heads),
        context=count("max_position_embeddings", 2048),
        epsilon=positive("rms_norm_eps", fields.get("rms_norm_eps", 1e-6)),
        rope_theta=positive("rope_theta", rope.get("rope_theta", fields.get("rope_theta", 1e4))),
        tied=bool(fields.get("tie_word_embeddings", False)),
    )
    _check_limits(config)
    return config


def _rope_settings(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """transformers 5 calls them `rope_parameters`, and earlier releases `rope_scaling`."""
    rope = fields.get("rope_scaling") or fields.get("rope_parameters") or {}
    kind = rope.get("rope_type", rope.get("type", "default")) if isinstance(rope, dict) else rope
    if kind != "default" or not isinstance(rope, dict):
        raise AcademyError(
            f"the model uses RoPE scaling ({kind!r}), which the engine does not support."
        )
    return rope


def _check_limits(config: Config) -> None:
    if config.head_size not in HEAD_SIZES:
        raise AcademyError(f"heads have size {config.head_size}. The engine takes 32, 64 or 128.")
    if config.heads % config.kv_heads:
        raise AcademyError("'num_attention_heads' must be a multiple of 'num_key_value_heads'.")
    if config.hidden % 16 or config.intermediate % 16 or config.hidden > WIDEST:
        raise AcademyError(
            "the engine needs 'hidden_size' and 'intermediate_size' to be multiples of 16, and "
            f"'hidden_size' to be at most {WIDEST:,}."
        )
    if config.vocabulary > _LARGEST_VOCABULARY:
        raise AcademyError(f"the engine takes a 'vocab_size' of at most {_LARGEST_VOCABULARY:,}.")
