"""A generated checkpoint of SmolLM2's full shape, read by transformers and by the engine."""

import numpy as np
import pytest

from academy.backends import choose_backend
from academy.inference.checkpoint import Checkpoint
from academy.inference.engine import Capacity, open_engine
from academy.inference.generated import LOGIT_TOLERANCE, SMOLLM2_135M, generate_weights
from academy.inference.parts import link_engine
from tests.inference.support import WRONG_PAGE, broken, logits_along, save_checkpoint

pytestmark = pytest.mark.gpu

PROMPTS, STEPS = (37, 5, 90), 64
CAPACITY = Capacity.for_sequences(len(PROMPTS), max(PROMPTS) + STEPS)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The weights as the engine reads them, three sequences, and transformers' logits in fp32."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    rng = np.random.default_rng(0)
    folder = save_checkpoint(generate_weights(SMOLLM2_135M, rng), tmp_path_factory.mktemp("model"))
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder).float()
    sequences = [rng.integers(SMOLLM2_135M.vocabulary, size=p + STEPS).tolist() for p in PROMPTS]
    with torch.inference_mode():
        logits = [theirs(torch.tensor([s])).logits[0, -STEPS - 1 :].numpy() for s in sequences]
    return Checkpoint(str(folder)).load_weights(), sequences, logits


def run(model, batches, own=None):
    weights, sequences, _ = model
    card = choose_backend("gpu").card
    with open_engine(link_engine(own or {}, card), card, weights, CAPACITY) as engine:
        return [
            logits
            for batch in batches
            for logits in logits_along(engine, sequences[batch], PROMPTS[batch])
        ]


def test_logits_agree_alone_and_in_a_batch(model):
    alone = np.array(run(model, [slice(i, i + 1) for i in range(len(PROMPTS))]))
    batched = np.array(run(model, [slice(None)]))
    errors = [
        np.abs(a - b).max() for a, b in [(alone, model[2]), (batched, model[2]), (alone, batched)]
    ]
    print("largest errors:", errors)
    assert all(error < LOGIT_TOLERANCE for error in errors)


@pytest.mark.parametrize(
    ("part", "edits"),
    [("kv-cache", None), ("paged-attention", None), ("paged-attention", WRONG_PAGE)],
    ids=["RoPE pairing", "head grouping", "page index"],
)
def test_the_weights_expose_a_slip(model, tmp_path, part, edits):
    (logits,) = run(model, [slice(1)], broken(part, tmp_path, edits))
    errors = np.abs(logits - model[2][0]).max(axis=1)
    print("smallest error of a step:", errors.min())
    assert (errors > 2 * LOGIT_TOLERANCE).all()
