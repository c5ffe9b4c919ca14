"""Wrong, wasteful and plain answers to the lessons on Thrust, CUB, streams and graphs."""

import re

import pytest

from tests.solutions.grading import (
    COURSE,
    errors,
    explain,
    grade_text,
    replaced,
    solution_text,
)

pytestmark = pytest.mark.full

TWO_CALLS = """thrust::device_vector<float> squares(n);
  thrust::transform(thrust::device, readings, readings + n, squares.begin(), Square{});
  const float sum_of_squares = thrust::reduce(squares.begin(), squares.end());"""
FUSED = re.search(r"const float sum_of.*?;", solution_text("thrust-algorithms"), re.DOTALL)[0]
DEVICE_REDUCE = """
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <climits>
#include <cuda/functional>
#include <cuda/std/span>
namespace hpc {
__global__ void store(long long* to, long long value) { *to = value; }
void sum_and_max(cuda::std::span<const int> v, long long* total, long long* largest,
                 cudaStream_t stream) {
  const auto on = thrust::cuda::par.on(stream);
  const int *first = v.data(), *last = first + v.size();
  store<<<1, 1, 0, stream>>>(total, thrust::reduce(on, first, last, 0LL));
  store<<<1, 1, 0, stream>>>(largest, thrust::reduce(on, first, last, INT_MIN, cuda::maximum<>{}));
}
}
"""
GRID_STRIDE = {
    "size_t{blockIdx.x} * kValuesPerBlock": "blockIdx.x * kThreads",
    "#pragma unroll\n": "",
    "step < kValuesPerThread": "first + step * gridDim.x * kThreads < values.size()",
    "index = first + step * kThreads": "index = first + step * gridDim.x * kThreads",
    "reduce<<<blocks,": "reduce<<<1024 + 0 * blocks,",
}
ONE_BLOCK_IN_THE_GRAPH = {
    "kStepsPerGraph = 20": "kStepsPerGraph = 50",
    "ceil_div(n, kThreads)": "ceil_div(count == kStepsPerGraph ? min(n, 1024) : n, kThreads)",
}
STREAM_PER_CHUNK = """
void smooth(const float* host_in, float* host_out, float* device_in, float* device_out, int n,
            cudaStream_t stream) {
  const Stream lanes[4];
  const int chunk = ceil_div(n, 4);
  for (int i = 0; i * chunk < n; ++i) {
    const int begin = i * chunk, count = min(chunk, n - begin);
    wait_for(lanes[i], i ? lanes[i - 1] : stream);
    cudaMemcpyAsync(device_in + begin, host_in + begin, 4 * count, cudaMemcpyDefault, lanes[i]);
  }
  for (int i = 0; i * chunk < n; ++i) {
    const int begin = i * chunk, end = min(begin + chunk, n);
    average<<<ceil_div(chunk, 256), 256, 0, lanes[i]>>>(device_in, device_out, begin, end);
    cudaMemcpyAsync(host_out + begin, device_out + begin, 4 * (end - begin), cudaMemcpyDefault,
                    lanes[i]);
    wait_for(stream, lanes[i]);
  }
}
}
"""


def grade(name, edits, folder):
    return grade_text(name, replaced(solution_text(name), edits), folder)


def failed(verdict):
    return [check.name for check in verdict.checks if check.status == "failed"]


@pytest.mark.parametrize(
    ("name", "edits", "words"),
    [
        ("thrust-algorithms", {"Square{}, 0.0f": "Square{}, 0"}, "must be 0.0f"),
        ("thrust-algorithms", {"fabsf(x) > limit": "fabsf(x) >= limit"}, "`>=`"),
        ("cub-block-reduce", {"maximum = INT_MIN": "maximum = 0"}, "largest[0] is 0"),
        ("cub-block-reduce", {"*total = 0;": ""}, "never set to 0"),
        ("cub-block-reduce", {"long long sum = 0": "int sum = 0"}, "total[0] is"),
        ("cuda-graphs", {"  ++*clock;\n": ""}, "step numbers that were captured"),
        (
            "cuda-graphs",
            {"kStepsPerGraph = 20": "kStepsPerGraph = 5", "% 2 == 0);": "> 0);"},
            "ring[",
        ),
        ("cuda-graphs", ONE_BLOCK_IN_THE_GRAPH, "n=1025"),
        ("cuda-graphs", {"  enqueue_steps(steps % kStepsPerGraph);\n": ""}, "no kernel"),
    ],
)
def test_a_classic_mistake_is_wrong(name, edits, words, tmp_path):
    verdict = grade(name, edits, tmp_path)
    assert "correctness" in failed(verdict), explain(verdict)
    assert words in verdict.check("correctness").message, explain(verdict)


def test_thrust_without_a_policy_reads_device_memory_on_the_host(tmp_path):
    verdict = grade("thrust-algorithms", {"copy_if(thrust::device, ": "copy_if("}, tmp_path)
    assert [finding.kind for finding in errors(verdict)] == ["invalid-pointer"], explain(verdict)


@pytest.mark.parametrize(
    ("name", "line", "arrays"),
    [
        ("cub-block-reduce", "__syncthreads();", "storage"),
        ("streams", "wait_for(uploads, stream);", "device_in"),
        ("streams", "wait_for(stream, uploads);", "device_in"),
        ("streams", "wait_for(downloads, stream);", "device_out"),
        ("streams", "wait_for(stream, downloads);", "host_out"),
    ],
)
def test_a_missing_wait_is_a_race(name, line, arrays, tmp_path):
    verdict = grade(name, {line: ""}, tmp_path)
    races = [finding for finding in errors(verdict) if finding.kind == "race"]
    assert races, explain(verdict)
    assert arrays in races[0].message, explain(verdict)
    assert races[0].line, explain(verdict)


def test_a_last_chunk_as_long_as_the_others_is_caught(tmp_path):
    edits = {"ceil_div(n, kChunks)": "1 << 18", "min(chunk, n - begin)": "min(chunk, n)"}
    verdict = grade("streams", edits, tmp_path)
    assert "n=300007" in verdict.check("correctness").message, explain(verdict)


def test_a_chunk_that_does_not_wait_for_its_neighbour_races(tmp_path):
    kernel = solution_text("streams").partition("void smooth(")[0]
    text = kernel + replaced(STREAM_PER_CHUNK, {"i ? lanes[i - 1] : stream": "stream"})
    verdict = grade_text("streams", text, tmp_path)
    assert {finding.kind for finding in errors(verdict)} == {"race"}, explain(verdict)


@pytest.mark.parametrize(
    ("name", "edits", "words"),
    [
        (
            "thrust-algorithms",
            {FUSED: TWO_CALLS, "#include <cmath>": "#include <thrust/device_vector.h>"},
            "temporary array",
        ),
        ("cub-block-reduce", {"kValuesPerThread = 32": "kValuesPerThread = 1"}, "fewer blocks"),
        ("streams", {"kChunks = 16": "kChunks = 2"}, "at least four"),
        ("streams", {"wait_for(stream, uploads)": "cudaStreamSynchronize(uploads)"}, "host waits"),
        ("cuda-graphs", {"kStepsPerGraph = 20": "kStepsPerGraph = 400"}, "pays for every kernel"),
    ],
)
def test_a_wasteful_answer_misses_the_budget(name, edits, words, tmp_path):
    verdict = grade(name, edits, tmp_path)
    assert failed(verdict) == ["efficiency"], explain(verdict)
    assert words in verdict.check("efficiency").message


@pytest.mark.parametrize("name", ["streams", "cuda-graphs"])
def test_a_stub_that_says_it_is_right_misses_only_the_budget(name, tmp_path):
    verdict = grade_text(name, COURSE.exercise(name).stub.read_text(), tmp_path)
    assert failed(verdict) == ["efficiency"], explain(verdict)


def test_the_whole_reduction_may_not_be_left_to_the_library(tmp_path):
    verdict = grade_text("cub-block-reduce", DEVICE_REDUCE, tmp_path)
    assert "DeviceReduce" in verdict.check("correctness").message, explain(verdict)
    assert verdict.status == "failed"


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("cub-block-reduce", GRID_STRIDE),
        ("streams", {"kChunks = 16": "kChunks = 4"}),
        ("cuda-graphs", {"kStepsPerGraph = 20": "kStepsPerGraph = 2"}),
    ],
)
def test_a_plainer_answer_passes(name, edits, tmp_path):
    verdict = grade(name, edits, tmp_path)
    assert verdict.status == "passed", explain(verdict)


def test_a_stream_for_each_chunk_passes(tmp_path):
    kernel = solution_text("streams").partition("void smooth(")[0]
    verdict = grade_text("streams", kernel + STREAM_PER_CHUNK, tmp_path)
    assert verdict.status == "passed", explain(verdict)
