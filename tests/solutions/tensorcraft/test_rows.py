"""Reduce, scan, softmax and the norms: slips must fail, and plain sound answers must pass."""

import pytest

from tests.solutions.grading import (
    answer_text,
    errors,
    explain,
    grade_text,
    replaced,
    solution_text,
)

pytestmark = pytest.mark.full

EXERCISES = ["reduce", "block-scan", "softmax", "layernorm", "rmsnorm", "batchnorm"]
REUSE_BARRIER = "__syncthreads();  // Otherwise"

#: The exercise, the edits to its solution, and what the `correctness` check must say.
WRONG = {
    "output not cleared": (
        "reduce",
        {"TC_CUDA_CHECK(cudaMemsetAsync(output, 0, sizeof(float), stream));": ""},
        "At n=1",
    ),
    "tail dropped": ("reduce", {"first < n % Width": "first == 0 && n == 1"}, "At n=2"),
    "every thread adds": (
        "reduce",
        {"if (threadIdx.x == 0) atomicAdd": "atomicAdd"},
        "every thread",
    ),
    "inclusive": (
        "block-scan",
        {"from_scan_sum<T>(running)": "from_scan_sum<T>(running + item)"},
        "inclusive",
    ),
    "no carry": ("block-scan", {"carry += total;": ""}, "afresh every 1,024"),
    "sums in float": (
        "block-scan",
        {"std::conditional_t<std::is_integral_v<T>, T, float>": "float"},
        "At n=",
    ),
    "no maximum": (
        "softmax",
        {"float peak = -FLT_MAX": "float peak = 0", "fmaxf(new_peak, x[i])": "0"},
        "maximum is not subtracted",
    ),
    "maximum from zero": ("softmax", {"peak = -FLT_MAX": "peak = 0"}, "starts above every logit"),
    "maximum from -1e30": ("softmax", {"peak = -FLT_MAX": "peak = -1e30f"}, "starts above"),
    "sums from different peaks": (
        "softmax",
        {"sum * __expf(peak - row_peak)": "sum"},
        "without being corrected",
    ),
    "maximum from -inf": ("softmax", {"peak = -FLT_MAX": "peak = -INFINITY"}, "maximum of -inf"),
    "sum not corrected": ("softmax", {"sum *= __expf(peak - new_peak);": ""}, "output["),
    "mean of squares": (
        "layernorm",
        {
            "squares += distance * (x - mean);": "squares += x * x;",
            "mine.squares + mine.count * shift * shift, Sum{}) / cols": (
                "mine.squares + 0 * shift, Sum{}) / cols - mean * mean"
            ),
        },
        "a large mean",
    ),
    "no spread between threads": (
        "layernorm",
        {"shift = mine.mean - mean": "shift = 0"},
        "not moved from its own mean",
    ),
    "sample variance": (
        "layernorm",
        {"shift, Sum{}) / cols": "shift, Sum{}) / max(cols - 1, 1u)"},
        "divides by n - 1",
    ),
    "squares in half": (
        "rmsnorm",
        {"squares += x[i] * x[i]": "squares += to_float(from_float<T>(x[i] * x[i]))"},
        "in fp16",
    ),
    "scale in half": (
        "rmsnorm",
        {"x[i] * scale *": "x[i] * to_float(from_float<T>(scale)) *"},
        "leaves fp16's range",
    ),
    "eps outside": (
        "rmsnorm",
        {
            "rsqrtf(block_reduce(squares, Sum{}) / cols + eps)": (
                "1 / (sqrtf(block_reduce(squares, Sum{}) / cols) + eps)"
            )
        },
        "outside the square root",
    ),
    "one channel for a vector": ("batchnorm", {"i == 0 || in_plane == 0": "i == 0"}, "next plane"),
    "a fixed grid": ("batchnorm", {"<<<blocks,": "<<<min(blocks, 1024u),"}, "never written"),
    "always ReLU": ("batchnorm", {"fuse_relu ? ReLU{}(y) : y": "ReLU{}(y)"}, "without `fuse_relu`"),
}

#: The edits that make a plain answer naive, and the budget that it then misses.
NAIVE = {
    "reduce": (
        {"sum += to_float(input[i]);": "atomicAdd(output, to_float(input[i]));"},
        "Global atomics",
    ),
    "block-scan": (
        {
            "  __shared__ T warp_totals[kWarpSize];": """
  __shared__ T sums[kThreads];
  T sum = value;
  for (unsigned distance = 1; distance <= kThreads; distance *= 2) {
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= distance) sum += sums[threadIdx.x - distance];
    total = sums[kThreads - 1];
    __syncthreads();
  }
  return sum - value;
  __shared__ T warp_totals[kWarpSize];"""
        },
        "waits at a barrier",
    ),
    "softmax": (
        {
            "float peak = -FLT_MAX, sum = 0.0f;": """float peak = -FLT_MAX, sum = 0.0f;
  for (size_t j = threadIdx.x; j < dim; j += kThreads) peak = fmaxf(peak, row[j]);
  peak = block_reduce(peak, Max{});"""
        },
        "Passes over the input",
    ),
    "layernorm": (
        {
            "const float shift = mean - row_mean;": """const float shift = squares = 0.0f;
  for (size_t j = threadIdx.x; j < hidden_size; j += kThreads) {
    squares += (row[j] - row_mean) * (row[j] - row_mean);
  }"""
        },
        "Passes over the input",
    ),
    "rmsnorm": ({"j < kKept / Width ? kept[j] : row[j]": "row[j]"}, "Passes over the input"),
    "batchnorm": (
        {
            "  if (fuse_relu) y = fmaxf(y, 0.0f);\n": "",
            "template <typename T>\nvoid launch_batchnorm": """
__global__ void relu(float* x, size_t n) {
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = fmaxf(x[i], 0.0f);
}
template <typename T>\nvoid launch_batchnorm""",
            "eps, fuse_relu);": """eps, fuse_relu);
  if (fuse_relu) relu<<<ceil_div(n, 256), 256, 0, stream>>>(output, n);""",
        },
        "Passes over the input",
    ),
}


def plain(name):
    return answer_text("plain_" + name.replace("-", "_"))


@pytest.mark.parametrize("name", EXERCISES)
def test_a_plain_answer_passes(name, tmp_path):
    verdict = grade_text(name, plain(name), tmp_path)
    assert verdict.status == "passed", explain(verdict)


@pytest.mark.parametrize("slip", WRONG)
def test_a_slip_gives_a_wrong_answer(slip, tmp_path):
    name, edits, said = WRONG[slip]
    verdict = grade_text(name, replaced(solution_text(name), edits), tmp_path)
    check = verdict.check("correctness")
    assert check.status == "failed", explain(verdict)
    assert said in check.message, explain(verdict)


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("reduce", {"partials[warp] = value;\n  __syncthreads();": "partials[warp] = value;"}),
        ("block-scan", {REUSE_BARRIER: "// Otherwise"}),
    ],
    ids=["reduce", "block-scan"],
)
def test_a_missing_barrier_is_a_race(name, edits, tmp_path):
    verdict = grade_text(name, replaced(solution_text(name), edits), tmp_path)
    assert "race" in [finding.kind for finding in errors(verdict)], explain(verdict)


def test_planes_do_not_fit_along_y(tmp_path):
    edits = {
        "size_t{blockIdx.x} * blockDim.x + threadIdx.x": "blockIdx.y * plane + within",
        "  const size_t index": "size_t within = blockIdx.x * 256 + threadIdx.x, index",
        "index >= n": "within >= plane",
        "ceil_div(n, 256)": "dim3(ceil_div(plane, 256), N * C)",
    }
    verdict = grade_text("batchnorm", replaced(plain("batchnorm"), edits), tmp_path)
    assert "invalid-launch" in [finding.kind for finding in errors(verdict)], explain(verdict)


@pytest.mark.parametrize("name", EXERCISES)
def test_the_naive_answer_is_right_but_misses_the_budget(name, tmp_path):
    edits, budget = NAIVE[name]
    verdict = grade_text(name, replaced(plain(name), edits), tmp_path)
    assert verdict.check("correctness").status == "passed", explain(verdict)
    assert verdict.check("efficiency").status == "failed", explain(verdict)
    assert budget in verdict.check("efficiency").message
