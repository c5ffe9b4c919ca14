import json
import os
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from academy.errors import AcademyError
from academy.inference.checkpoint import Checkpoint
from academy.inference.generated import TINY, generate_weights
from academy.inference.weights import quantize_rows
from tests.inference.support import save_checkpoint

safetensors = pytest.importorskip("safetensors.numpy")


def load(folder):
    return Checkpoint(str(folder)).load_weights()


def assert_same(got, expected):
    for (name, a), (_, b) in zip(got.tensors(), expected.tensors(), strict=True):
        assert a.tobytes() == b.tobytes(), name


@pytest.fixture
def folder(tiny, tmp_path):
    return save_checkpoint(tiny, tmp_path / "my modèle")


@pytest.mark.parametrize("tied", [True, False])
def test_saved_weights_load_back(tmp_path, tied):
    weights = generate_weights(replace(TINY, tied=tied), np.random.default_rng(1))
    loaded = load(save_checkpoint(weights, tmp_path))
    assert_same(loaded, weights)
    assert (loaded.head is loaded.embedding) == tied


def test_shards_in_fp32_load_as_one_file_in_bf16_does(tiny, folder):
    (folder / "model.safetensors").unlink()
    shards = {name: f"model-{i % 2}.safetensors" for i, (name, _) in enumerate(tiny.tensors())}
    for shard in set(shards.values()):
        tensors = {n: t.astype(np.float32) for n, t in tiny.tensors() if shards[n] == shard}
        safetensors.save_file(tensors, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert_same(load(folder), tiny)
    (folder / "model-1.safetensors").unlink()
    with pytest.raises(AcademyError, match=r"has no model-1\.safetensors"):
        load(folder)


@pytest.mark.parametrize("kept", [0, 5, 200, -1])
def test_a_truncated_checkpoint_is_named(folder, kept):
    file = folder / "model.safetensors"
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(AcademyError, match=r"model\.safetensors is truncated"):
        load(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 3}, "has no tensor model.layers.2"),
        ({"tie_word_embeddings": False}, "has no tensor lm_head"),
        ({"vocab_size": 81}, r"shape \(80, 48\), but config.json implies \(81, 48\)"),
    ],
)
def test_weights_that_contradict_the_config_are_refused(tiny, tmp_path, changes, message):
    with pytest.raises(AcademyError, match=message):
        load(save_checkpoint(tiny, tmp_path, **changes))


def test_integer_weights_are_refused(tiny, folder):
    tensors = {name: tensor.view(np.int16) for name, tensor in tiny.tensors()}
    safetensors.save_file(tensors, folder / "model.safetensors")
    with pytest.raises(AcademyError, match="is I16"):
        load(folder)


def test_a_path_that_is_missing_is_not_taken_for_a_hub_name(tmp_path):
    with pytest.raises(AcademyError, match="There is no folder"):
        Checkpoint(str(tmp_path / "absent"))


@pytest.mark.slow
def test_without_a_network_the_message_says_so(tmp_path, pytestconfig):
    pytest.importorskip("huggingface_hub")
    # A port that is ours, and that nobody listens on.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "NO_PROXY": "*"}
        done = subprocess.run(
            [sys.executable, "-m", "academy", "generate", "Hello"],
            cwd=pytestconfig.rootpath,
            env=os.environ | hub | {"no_proxy": "*", "HF_HUB_CACHE": str(tmp_path)},
            capture_output=True,
            text=True,
            check=False,
        )
    assert (done.returncode, done.stdout) == (2, "")
    assert "Check the network" in done.stderr
    assert "Traceback" not in done.stderr


def test_quantising_errs_by_half_a_step_and_survives_a_row_of_zeros():
    matrix = np.random.default_rng(0).normal(size=(5, 32)).astype(np.float32)
    matrix[2] = 0
    values, scales = quantize_rows(matrix)
    assert (np.abs(values * scales[:, None] - matrix) <= 0.5001 * scales[:, None]).all()
    assert np.abs(values).max(axis=1).tolist() == [127, 127, 0, 127, 127]
