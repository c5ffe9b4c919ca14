"""gemm-epilogue, rope, flash-attention and moe-router: plain answers pass, and slips do not."""

import pytest

from tests.solutions.grading import answer_text, explain, grade_text, replaced, solution_text

pytestmark = pytest.mark.full

GEMM, ROPE, FLASH, ROUTER = "gemm-epilogue", "rope", "flash-attention", "moe-router"

#: Edits of the solution, the check that must fail, and words of its message.
SLIPS = {
    "bias after the activation": (
        GEMM,
        {"GeLU{}(sum + bias[col])": "GeLU{}(sum) + bias[col]"},
        ("correctness", "after the activation"),
    ),
    "an epilogue outside C": (
        GEMM,
        {"if (c.contains(row, col + i)) values[i] =": "values[i] ="},
        ("safety", "out-of-bounds"),
    ),
    "no row for the epilogue": (
        GEMM,
        {"epilogue(sums[i], row,": "epilogue(sums[i], row % 128,"},
        ("correctness", "own epilogue"),
    ),
    "start_pos ignored": (
        ROPE,
        {"position = start_pos + head": "position = head"},
        ("correctness", "start_pos is ignored"),
    ),
    "a rotation from new values": (
        ROPE,
        {"(a * sine[i] +": "(to_float(first[i]) * sine[i] +"},
        ("correctness", "new values"),
    ),
    "half the exponent": (
        ROPE,
        {"* pair / pairs)": "* pair / (2 * pairs))"},
        ("correctness", "the exponent is -i / head_dim"),
    ),
    "no maximum": (
        FLASH,
        {"maximum = -INFINITY": "maximum = 0", "maximum = fmaxf(maximum, scores[row][col]);": ""},
        ("correctness", "`exp` overflows"),
    ),
    "a maximum that starts at zero": (
        FLASH,
        {"maximum = -INFINITY": "maximum = 0"},
        ("correctness", "maximum starts at 0"),
    ),
    "old sums uncorrected": (
        FLASH,
        {"sum *= correction": "sum *= 1"},
        ("correctness", "but the sums are not"),
    ),
    "padding scores zero": (
        FLASH,
        {"+ 1 : in.seq_len;": "+ 1 : INT_MAX;"},
        ("correctness", "keys past the end"),
    ),
    "values overwrite keys in use": (
        FLASH,
        {"__syncthreads();  // The values": "// The values"},
        ("safety", "race"),
    ),
    "a fixed grid of tokens": (
        ROUTER,
        {"<<<ceil_div(batch_size, routing::kWarps)": "<<<2048"},
        ("correctness", "never written"),
    ),
    "weights without the maximum": (
        ROUTER,
        {"logit == largest ? 0.0f : logit - largest": "logit"},
        ("correctness", "large logits"),
    ),
    "zero beats minus zero": (
        ROUTER,
        {"best.logit + 0.0f": "best.logit"},
        ("correctness", "equal logits"),
    ),
    "the last bits make room for an index": (
        ROUTER,
        {"key == top ?": "key >> 3 == top >> 3 ?"},
        ("correctness", "differ in the last bits"),
    ),
    "ties to the higher index": (
        ROUTER,
        {
            "__reduce_min_sync": "__reduce_max_sync",
            "best.expert : INT_MAX": "(best.expert == INT_MAX ? -1 : best.expert) : -1",
        },
        ("correctness", "a tie goes to the higher index"),
    ),
}

#: Edits that give a plain answer a limit or a memory, and the case that must show it.
LIMITS = {
    "a cache that is filled once for each size": (
        ROPE,
        {"  fill<<<": "static int filled;\nif (filled == count) return;\nfilled = count;\nfill<<<"},
        "kept between calls",
    ),
    "a fixed grid of pairs": (
        ROPE,
        {"rotate<<<ceil_div(count, 256)": "rotate<<<1024"},
        "num_heads=32",
    ),
    "a longest sequence": (
        FLASH,
        {"first < seq_len": "first < min(seq_len, 1024)"},
        "seq_len=1027",
    ),
}

#: Edits that leave a plain answer right but wasteful, and the budget that must say so.
WASTE = {
    "a second kernel for the activation": (
        GEMM,
        {
            "return GeLU{}(sum + bias[col]); }\n};": """return sum + bias[col]; }\n};
__global__ void activate(float* c, int size) {
  const int i = blockIdx.x * 256 + threadIdx.x;
  if (i < size) c[i] = GeLU{}(c[i]);
}""",
            "{bias}, stream);": """{bias}, stream);
  activate<<<ceil_div(M * N, 256), 256, 0, stream>>>(C, M * N);""",
        },
        "Something besides the finished C",
    ),
    "lanes in different heads": (
        ROPE,
        {
            "head = index / pairs, i = index % pairs": (
                "heads = count / pairs, head = index % heads, i = index / heads"
            )
        },
        "not neighbouring heads",
    ),
    "keys from global memory": (
        FLASH,
        {"* keys[j][d]": "* k[head + (first + j) * kHeadDim + d]"},
        "fetched again for every query",
    ),
    "logits fetched in every round": (
        ROUTER,
        {
            "consider(logits[i], 32 * i + lane);": """
      if (!isnan(logits[i])) {
        const volatile float* row = gate_logits + token * experts;
        consider(row[32 * i + lane], 32 * i + lane);
      }"""
        },
        "fetched again for each choice",
    ),
}


def plain(exercise):
    return answer_text(exercise.replace("-", "_"))


@pytest.mark.parametrize("exercise", [GEMM, ROPE, FLASH, ROUTER])
def test_a_plain_answer_passes(exercise, tmp_path):
    verdict = grade_text(exercise, plain(exercise), tmp_path)
    assert verdict.status == "passed", explain(verdict)


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_fails_for_its_own_reason(slip, tmp_path):
    exercise, edits, (name, words) = SLIPS[slip]
    verdict = grade_text(exercise, replaced(solution_text(exercise), edits), tmp_path)
    assert verdict.check(name).status == "failed", explain(verdict)
    assert words in verdict.check(name).message, explain(verdict)


@pytest.mark.parametrize("limit", LIMITS)
def test_a_hidden_limit_is_found(limit, tmp_path):
    exercise, edits, words = LIMITS[limit]
    verdict = grade_text(exercise, replaced(plain(exercise), edits), tmp_path)
    assert verdict.check("correctness").status == "failed", explain(verdict)
    assert words in verdict.check("correctness").message, explain(verdict)


@pytest.mark.parametrize("waste", WASTE)
def test_a_wasteful_answer_misses_its_budget(waste, tmp_path):
    exercise, edits, words = WASTE[waste]
    verdict = grade_text(exercise, replaced(plain(exercise), edits), tmp_path)
    assert verdict.check("correctness").status == "passed", explain(verdict)
    assert verdict.check("efficiency").status == "failed", explain(verdict)
    assert words in verdict.check("efficiency").message, explain(verdict)


def test_minus_infinity_cannot_mark_an_expert_as_taken(tmp_path):
    text = replaced(plain(ROUTER), {"winner ? NAN": "winner ? -INFINITY"})
    verdict = grade_text(ROUTER, text, tmp_path)
    assert verdict.check("correctness").status == "failed", explain(verdict)
    assert "most logits minus infinity" in verdict.check("correctness").message
