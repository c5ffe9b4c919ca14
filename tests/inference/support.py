"""Checkpoints on disk, broken parts, and driving an engine token by token."""

import json

import numpy as np
import pytest

from academy.course import load_course
from academy.inference.engine import Request
from tests.solutions.grading import replaced

#: For each part, one slip that leaves it running.
SABOTAGE = {
    "memory-pool": {
        "const Kind kind{size_class(bytes), device};": "const Kind kind{size_class(bytes), device};"
        "for (auto& [block, its] : in_use_) if (its == kind && bytes > 4096) return block;",
        "TC_REQUIRE(found != in_use_.end(),": "if (found == in_use_.end()) return; TC_REQUIRE(1,",
    },
    "embedding": {"(ids[blockIdx.x])": "(ids[blockIdx.x] / 2)"},
    "gemv": {"sum = warp_sum(sum);": ""},
    "rmsnorm-residual": {"residual[at] = sum;": ""},
    "swiglu": {"gated(gate, up))": "gated(up, gate))"},
    "kv-cache": {
        "source[i], b = source[i + half]": "source[2 * i], b = source[2 * i + 1]",
        "target[i] =": "target[2 * i] =",
        "target[i + half] =": "target[2 * i + 1] =",
    },
    "paged-attention": {"kv_head * group + member": "member * call.num_kv_heads + kv_head"},
    "sampling": {"static_cast<int>(first);": "static_cast<int>(first + 1) % vocabulary;"},
    "gemv-int8": {"y[row] = scale * sum": "y[row] = -scale * sum"},
    "batched-decode": {"std::size_t(ends[sequence] - 1)": "std::size_t(sequence / 2)"},
    "engine": {"state.cache(layer, step)": "state.cache(0, step)"},
}
WRONG_PAGE = {"table[min(entry,": "table[min(entry == 1 ? 0 : entry,"}


def broken(part, folder, edits=None):
    """What `link_engine` takes in place of the reference."""
    path = folder / f"{part}.cu"
    text = load_course().exercise(part).solution.read_text()
    path.write_text(replaced(text, edits or SABOTAGE[part]))
    return {part: path}


def save_checkpoint(weights, folder, **changes):
    safetensors = pytest.importorskip("safetensors.numpy")
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(weights.config.to_json() | changes))
    safetensors.save_file(dict(weights.tensors()), folder / "model.safetensors", {"format": "pt"})
    return folder


def logits_along(engine, sequences, prompts):
    """For each list of tokens, the logits after its first `prompts[i]` and after each later one."""
    numbers = [engine.join(len(tokens)) for tokens in sequences]
    engine.prefill([Request(n, t[:p]) for n, t, p in zip(numbers, sequences, prompts, strict=True)])
    rows = [[row] for row in engine.logits()]
    given = list(prompts)
    while running := [i for i, tokens in enumerate(sequences) if given[i] < len(tokens)]:
        engine.decode([Request(numbers[i], [sequences[i][given[i]]]) for i in running])
        for i, row in zip(running, engine.logits(), strict=True):
            rows[i].append(row)
            given[i] += 1
    for number in numbers:
        engine.leave(number)
    return [np.array(each) for each in rows]
