"""Flash attention, RoPE and the router. Paged attention has a file of its own."""

import ml_dtypes
import numpy as np
import pytest

from academy.problems.base import Buffer
from academy.problems.values import poisoned, signed
from tensorcraft_ops.native import Library, Pointer
from tests.tensorcraft.support import assert_close, each_type, for_each_type, named

pytestmark = pytest.mark.slow

LIBRARY = Library(
    [f"tensorcraft/kernels/attention/{name}.hpp" for name in ("multihead", "rope", "moe_router")],
    {
        **for_each_type("flash", "multihead", "launch_rope", "rope", "launch_moe_router"),
        "cache": "precompute_rope_cache",
    },
    code="""
template <typename T>
void flash(const T* q, const T* k, const T* v, T* o, size_t batch, size_t heads, size_t length,
           size_t width, bool causal, cudaStream_t s) {
  flash_attention(q, k, v, o, batch, heads, length, width, s, causal);
}
template <typename T>
void multihead(const T* q, const T* k, const T* v, T* o, int batch, int length, int heads,
               int width, float scale, bool causal, int kv_heads, cudaStream_t s) {
  launch_multihead_attention(q, k, v, o, batch, length, heads, width, scale, s, causal, kv_heads);
}""",
)


def draw(dtype, *shapes):
    rng = np.random.default_rng(shapes[0])
    return [signed(rng, *shape).astype(dtype) for shape in shapes]


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def attention(q, k, v, scale, causal):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    scores = scale * q @ k.swapaxes(-1, -2)
    return softmax(np.where(np.tri(q.shape[-2]) + (not causal), scores, -np.inf)) @ v


def uses_tensor_cores(dtype, scale=1, misalign=False):
    before_ampere = LIBRARY.card and LIBRARY.card.arch < 80
    return dtype is not np.float32 and scale > 0 and not misalign and not before_ampere


def weights_error(q, k, v, scale, causal):
    """The most that it costs to round each weight to the tensors' type, as tensor cores need."""
    return float(ml_dtypes.finfo(v.dtype).eps) / 2 * attention(q, k, np.abs(v), scale, causal)


def check_attention(report, o, q, k, v, scale, causal, *, absolute, misalign=False):
    on_tensor_cores = uses_tensor_cores(v.dtype.type, scale, misalign)
    if report:
        [launch] = report.launches
        assert (launch.counters["tensor_flops"] > 0) == on_tensor_cores
    if on_tensor_cores:
        absolute += weights_error(q, k, v, scale, causal)
    assert_close(o, attention(q, k, v, scale, causal), absolute=absolute)


@each_type
@pytest.mark.parametrize("misalign", [False, True])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("shape", [(2, 2, 1, 32), (1, 1, 131, 32), (1, 1, 70, 64), (1, 1, 37, 128)])
def test_flash_attention(dtype, misalign, causal, shape):
    q, k, v = draw(dtype, shape, shape, shape)
    o = poisoned(*shape, dtype=dtype)
    report = LIBRARY.call(named("flash", dtype), q, k, v, o, *shape, causal, misalign=misalign)
    scale = shape[-1] ** -0.5
    check_attention(report, o.data, q, k, v, scale, causal, absolute=1e-5, misalign=misalign)


@each_type
@pytest.mark.parametrize(
    ("kv_heads", "scale", "length", "width"),
    [(0, 0.2, 9, 32), (2, -0.2, 9, 32), (2, 0, 9, 32), (1, 30, 9, 32), (2, 0.2, 133, 64)],
)
def test_multihead_attention_groups_queries(dtype, kv_heads, scale, length, width):
    shape, kv_shape = (2, length, 4, width), (2, length, kv_heads or 4, width)
    q, k, v = draw(dtype, shape, kv_shape, kv_shape)
    o = poisoned(*shape, dtype=dtype)
    report = LIBRARY.call(named("multihead", dtype), q, k, v, o, *shape, scale, True, kv_heads)
    q, k, v = (np.repeat(x, 4 // x.shape[2], axis=2).swapaxes(1, 2) for x in (q, k, v))
    absolute = 2e-5 * max(abs(scale), 1)
    check_attention(report, o.data.swapaxes(1, 2), q, k, v, scale, True, absolute=absolute)


def angles(length, width, base):
    return np.outer(np.arange(length), base ** (-np.arange(0, width, 2) / width))


def test_the_cache_is_exact_at_late_positions():
    cos, sin = poisoned(20_000, 3), poisoned(20_000, 3)
    LIBRARY.call("cache", cos, sin, 20_000, 6, 500_000)
    assert_close(cos.data, np.cos(angles(20_000, 6, 500_000)), absolute=1e-10)
    assert_close(sin.data, np.sin(angles(20_000, 6, 500_000)), absolute=1e-10)


@each_type
@pytest.mark.parametrize(("function", "misalign"), [("launch_rope", False), ("rope", True)])
@pytest.mark.parametrize("shape", [(1, 1, 1, 2), (2, 5, 3, 10), (3, 7, 2, 64)])
def test_rope_turns_the_two_halves_as_complex_numbers(dtype, function, misalign, shape):
    (x,), start = draw(dtype, shape), 4
    turns = np.exp(1j * angles(start + shape[1], shape[3], 10_000))
    real, imaginary = np.split(x.astype(np.float64), 2, axis=-1)
    turned = (real + 1j * imaginary) * turns[start:, None]
    caches = turns.real.astype(np.float32), turns.imag.astype(np.float32)
    arguments = (Buffer(x, "inout"), *caches, *shape, start)
    LIBRARY.call(named(function, dtype), *arguments, misalign=misalign)
    assert_close(x, np.concatenate([turned.real, turned.imag], axis=-1), absolute=5e-7)


def route(logits, top_k):
    outputs = poisoned(len(logits), top_k, dtype=np.int32), poisoned(len(logits), top_k)
    function = named("launch_moe_router", logits.dtype.type)
    LIBRARY.call(function, logits, *outputs, *logits.shape, top_k)
    return [output.data for output in outputs]


@each_type
@pytest.mark.parametrize("sizes", [(1, 1, 1), (9, 8, 2), (5, 257, 8), (3, 70, 70), (2, 1024, 3)])
def test_router(dtype, sizes):
    (logits,), top_k = draw(dtype, sizes[:2]), sizes[2]
    indices, weights = route(logits, top_k)
    exact = logits.astype(np.float64)
    order = np.argsort(-exact, kind="stable")[:, :top_k]
    assert (indices == order).all()
    assert_close(weights, softmax(np.take_along_axis(exact, order, 1)), absolute=3e-7)


def test_router_on_infinities_and_nans():
    inf, nan = np.inf, np.nan
    logits = [[-inf, -inf, 900, -inf], [nan, -inf, nan, nan], [1, inf, nan, inf], [-0.0, 0, -1, 0]]
    indices, weights = route(np.array(logits, np.float32), 2)
    assert indices.tolist() == [[2, 0], [0, 1], [1, 3], [0, 1]]
    assert weights.tolist() == [[1, 0]] + [[0.5, 0.5]] * 3


@pytest.mark.parametrize(
    "call",
    [
        ("flash<float>", None, None, None, None, 2, 2, 0, 64, False),
        ("multihead<float>", None, None, None, None, 2, 2, 0, 64, 1, False, 2),
        ("cache", None, None, 0, 64, 10_000),
        ("rope<float>", None, None, None, 0, 3, 2, 64, 0),
        ("launch_moe_router<float>", None, None, None, 0, 8, 2),
    ],
    ids=lambda call: call[0],
)
def test_empty_input_launches_nothing(call):
    report = LIBRARY.call(*call)
    assert report is None or not report.launches


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("32, 64 or 128", ("flash<float>", *[None] * 4, 1, 1, 1, 48, False)),
        ("below 2", ("flash<float>", *[None] * 4, 2**32 + 1, 1, 1, 64, False)),
        ("null", ("flash<float>", *[None] * 4, 1, 1, 1, 64, False)),
        ("divide", ("multihead<float>", *[None] * 4, 1, 1, 4, 64, 1, False, 3)),
        ("positive", ("cache", None, None, 4, 64, 0)),
        ("even", ("rope<float>", *[None] * 3, 1, 1, 1, 7, 0)),
        ("negative", ("rope<float>", *[None] * 3, 1, 1, 1, 8, -1)),
        ("top_k", ("launch_moe_router<float>", *[None] * 3, 1, 8, 9)),
        ("1024", ("launch_moe_router<float>", *[None] * 3, 1, 1025, 1)),
    ],
)
def test_bad_arguments_throw(message, call):
    with pytest.raises(RuntimeError, match=message):
        LIBRARY.call(*call)


@pytest.mark.gpu
@each_type
@pytest.mark.parametrize("width", [32, 64, 128])
def test_attention_agrees_with_pytorch(dtype, width):
    torch = pytest.importorskip("torch")
    shape = (2, 3, 1031, width)
    inputs, o = draw(dtype, shape, shape, shape), poisoned(*shape, dtype=dtype)
    LIBRARY.call(named("flash", dtype), *inputs, o, *shape, True)
    on_card = [torch.tensor(x.astype(np.float64), device="cuda") for x in inputs]
    expected = torch.nn.functional.scaled_dot_product_attention(*on_card, is_causal=True)
    rounding = weights_error(*inputs, width**-0.5, True) if uses_tensor_cores(dtype) else 0
    assert_close(o.data, expected.cpu().numpy(), absolute=1e-5 + rounding)


@pytest.mark.gpu
def test_rope_agrees_with_transformers():
    torch = pytest.importorskip("torch")
    llama = pytest.importorskip("transformers.models.llama.modeling_llama")
    (x,), cos, sin = draw(np.float32, (2, 50, 4, 64)), poisoned(50, 32), poisoned(50, 32)
    config, q = llama.LlamaConfig(hidden_size=256, num_attention_heads=4), torch.tensor(x)
    factors = llama.LlamaRotaryEmbedding(config)(q, torch.arange(50)[None])
    expected, _ = llama.apply_rotary_pos_emb(q, q, *factors, unsqueeze_dim=2)
    LIBRARY.call("cache", cos, sin, 50, 64, 10_000)
    LIBRARY.call("rope<float>", Buffer(x, "inout"), cos.data, sin.data, *x.shape, 0)
    assert_close(x, expected.numpy(), absolute=3e-5)  # Its angles are fp32.


@pytest.mark.gpu
def test_rope_on_more_than_two_billion_elements():
    cupy = pytest.importorskip("cupy")
    shape = (2**18 + 1, 1, 64, 128)
    if cupy.cuda.Device().mem_info[0] < 3 * np.prod(shape):
        pytest.skip("the card has too little free memory")
    x, quarter_turn = cupy.ones(shape, np.float16), np.float32([[0] * 64, [1] * 64])
    cupy.cuda.Device().synchronize()
    LIBRARY.call("rope<__half>", Pointer(x.data.ptr), *quarter_turn, *shape, 0)
    assert (x[::4096].get() == np.repeat([-1, 1], 64)).all()
