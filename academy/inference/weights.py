"""A model's arrays on the host, laid out as `mini_inference::Model` wants them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from ml_dtypes import bfloat16

from academy.arrays import Array
from academy.inference.config import Config


@dataclass(frozen=True)
class Weights:
    config: Config
    embedding: Array
    #: In a tied model, the same array as `embedding`.
    head: Array
    #: Two for each layer and the final one, in the order in which they are used.
    norms: Array
    #: By the names of `Config.matrices`, each [layers, rows, cols].
    matrices: Mapping[str, Array]
    #: For int8 matrices, each row's scale: [layers, rows].
    scales: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def empty(cls, config: Config) -> "Weights":
        embedding = np.empty((config.vocabulary, config.hidden), bfloat16)
        return cls(
            config,
            embedding,
            embedding if config.tied else np.empty_like(embedding),
            np.empty((2 * config.layers + 1, config.hidden), bfloat16),
            {n: np.empty((config.layers, *s), bfloat16) for n, s in config.matrices().items()},
        )

    def tensors(self) -> Iterator[tuple[str, Array]]:
        """Each tensor of a transformers checkpoint, as a view of its place in these arrays."""
        config = self.config
        yield "model.embed_tokens.weight", self.embedding
        yield "model.norm.weight", self.norms[-1]
        if not config.tied:
            yield "lm_head.weight", self.head
        starts = np.cumsum([config.heads, config.kv_heads]) * config.head_size
        for layer in range(config.layers):
            q, k, v = np.split(self.matrices["qkv"][layer], starts)
            gate, up = np.split(self.matrices["gate_up"][layer], 2)
            views = {
                "input_layernorm": self.norms[2 * layer],
                "self_attn.q_proj": q,
                "self_attn.k_proj": k,
                "self_attn.v_proj": v,
                "self_attn.o_proj": self.matrices["output"][layer],
                "post_attention_layernorm": self.norms[2 * layer + 1],
                "mlp.gate_proj": gate,
                "mlp.up_proj": up,
                "mlp.down_proj": self.matrices["down"][layer],
            }
            yield from ((f"model.layers.{layer}.{n}.weight", view) for n, view in views.items())

    def quantized(self) -> "Weights":
        """With the layers' matrices in int8. The embedding and the head stay bf16."""
        matrices, scales = {}, {}
        for name, stack in self.matrices.items():
            matrices[name] = np.empty(stack.shape, np.int8)
            scales[name] = np.empty(stack.shape[:2], np.float32)
            for layer, matrix in enumerate(stack):
                matrices[name][layer], scales[name][layer] = quantize_rows(matrix)
        return replace(self, matrices=matrices, scales=scales)


def quantize_rows(matrix: Array) -> tuple[Array, Array]:
    """Bytes from -127 to 127, and the scale that takes each row back to its own range."""
    values = matrix.astype(np.float32)
    scales = np.abs(values).max(axis=1) / np.float32(127)
    return np.rint(values / np.where(scales > 0, scales, 1)[:, None]).astype(np.int8), scales


def rope_angles(positions: int, head_size: int, theta: float) -> Array:
    """[positions, head_size / 2]: how far each pair turns at each position."""
    return np.outer(np.arange(positions), theta ** (-np.arange(0, head_size, 2) / head_size))


def rope_tables(positions: int, head_size: int, theta: float) -> tuple[Array, Array]:
    angles = rope_angles(positions, head_size, theta)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
