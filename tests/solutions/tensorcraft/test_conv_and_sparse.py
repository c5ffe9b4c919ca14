"""The convolution and sparse exercises: slips in their solutions, and plain answers."""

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

# Each is an exercise, edits to its solution, and part of the message of the `correctness` check.
WRONG_VALUES = {
    "flipped filter": (
        "conv2d",
        {
            "tap.row = index / window.S % window.R;": "tap.row = (taps - 1 - index) / window.S "
            "% window.R;",
            "tap.col = index % window.S;": "tap.col = window.S - 1 - index % window.S;",
        },
        "the filter is flipped",
    ),
    "padding wraps into the next row": (
        "conv2d",
        {
            "window.in_image(top[i] + tap.row, left[i] + tap.col)": "window.in_image(top[i] + "
            "tap.row, 0) && size_t(corner[i] + tap.offset) < size_t(N) * C * window.H * window.W"
        },
        "padding=1",
    ),
    "no bias": ("conv2d", {"sums[i][f] + shift": "sums[i][f]"}, "the bias is left out"),
    "at most 4096 taps": (
        "conv2d",
        {"min(kTaps, remaining);": "taps - remaining < 4096 ? min(kTaps, remaining) : 0;"},
        "C=4099",
    ),
    "filters of at most 7 rows": (
        "conv2d-separable",
        {"r < window.R;": "r < min(window.R, 7);"},
        "R=15",
    ),
    "windows of at most 7 rows": ("im2col", {"top + window.R;": "top + min(window.R, 7);"}, "R=15"),
    "column numbers of 16 bits": ("spmv", {"int cols[": "unsigned short cols["}, "cols=66001"),
    "one filter for all channels": (
        "conv2d-separable",
        {"weight + channel * window.R * window.S": "weight"},
        "the first channel's filter",
    ),
    "one padding for both axes": (
        "im2col",
        {
            "window.left(position % window.Q);": "position % window.Q * window.stride_w "
            "- window.pad_h;"
        },
        "col[",
    ),
    "the last window wins": ("im2col", {"sums[i] += plane": "sums[i] = plane"}, "col2im_input["),
    "lanes are not summed": (
        "spmv",
        {"part = warp_reduce(part, Sum{});": ""},
        "y[",
    ),
    "empty rows are skipped": (
        "spmv",
        {"} else if (row < to.row) {": "} else if (row < to.row && begin < end) {"},
        "never written",
    ),
    "the host reads the number of entries": (
        "spmv",
        {
            "  const int blocks =": "int nnz; cudaMemcpyAsync(&nnz, row_ptrs + rows, sizeof nnz, "
            "cudaMemcpyDeviceToHost, stream); cudaStreamSynchronize(stream);\nconst int blocks ="
        },
        "copies from the device to the host",
    ),
    "wide loads of any B": ("spmm", {"N % kWidth == 0 &&": "N >= kWidth &&"}, "N=5"),
    "values ignored": ("spmm", {"to_float(values[entry])": "1.0f"}, "`A_values` is ignored"),
    "inclusive pointers": (
        "csr-to-csc",
        {"entries[e].col >= static_cast": "entries[e].col > static_cast"},
        "the scan is inclusive",
    ),
    "y is not zeroed": (
        "csr-to-csc",
        {"TC_CUDA_CHECK(cudaMemsetAsync(sums, 0, rows * sizeof(float), stream));": ""},
        "y[0]",
    ),
}

# Each is an exercise, edits to its solution, and the kind of finding.
UNSAFE = {
    "weights overwritten while in use": (
        "conv2d",
        {"__syncthreads();  // Nobody needs them any more.": ""},
        "race",
    ),
    "null bias read": ("conv2d", {"bias != nullptr ?": "true ?"}, "invalid-pointer"),
    "columns add without atomics": (
        "csr-to-csc",
        {"atomicAdd(&sums[row_indices[i]], to": "sums[row_indices[i]] += (to"},
        "race",
    ),
}

ATOMIC, PLAIN = {"ADD(a, b)": "atomicAdd(&a, b)"}, {"ADD(a, b)": "a += b"}
SEPARABLE = {"FILTERS": 8, "DOWN": 0, "ACROSS": 0}


def grade_answer(name, macros, folder):
    return grade_text(name, answer_text(name.replace("-", "_"), **macros), folder)


@pytest.mark.parametrize(("name", "edits", "message"), WRONG_VALUES.values(), ids=WRONG_VALUES)
def test_wrong_values_fail(name, edits, message, tmp_path):
    verdict = grade_text(name, replaced(solution_text(name), edits), tmp_path)
    assert verdict.check("correctness").status == "failed", explain(verdict)
    assert message in verdict.check("correctness").message, explain(verdict)


@pytest.mark.parametrize(("name", "edits", "kind"), UNSAFE.values(), ids=UNSAFE)
def test_unsafe_code_fails(name, edits, kind, tmp_path):
    verdict = grade_text(name, replaced(solution_text(name), edits), tmp_path)
    assert verdict.check("safety").status == "failed", explain(verdict)
    assert kind in [finding.kind for finding in errors(verdict)], explain(verdict)


@pytest.mark.parametrize(
    ("name", "macros", "edits"),
    [
        ("spmv", {"LANES": 32}, {"ceil_div(rows, 256 / LANES)": "min(rows, 4096)"}),
        (
            "spmm",
            {"DOWN": 0},
            {
                "ceil_div(M * N, 256), 256": "dim3(ceil_div(N, 32), M), 32",
                "index = blockIdx.x": "index = blockIdx.y * N + blockIdx.x",
                "index >= M * N": "index >= (blockIdx.y + 1) * N",
            },
        ),
    ],
    ids=["a capped grid that does not loop", "rows along the grid's y"],
)
def test_a_grid_too_small_for_many_rows_fails(name, macros, edits, tmp_path):
    verdict = grade_text(name, replaced(answer_text(name, **macros), edits), tmp_path)
    assert "=70001" in verdict.check("correctness").message, explain(verdict)


def test_scattering_windows_without_atomics_is_a_race(tmp_path):
    verdict = grade_answer("im2col", {"TAPS_FIRST": 0, **PLAIN}, tmp_path)
    assert "race" in [finding.kind for finding in errors(verdict)], explain(verdict)


@pytest.mark.parametrize("warps", [8, 1])
def test_columns_in_the_order_of_their_atomics_fail(warps, tmp_path):
    verdict = grade_answer("csr-to-csc", {"RANK": 0, "WARPS": warps}, tmp_path)
    assert "csc_row_indices[" in verdict.check("correctness").message, explain(verdict)


@pytest.mark.parametrize(
    ("name", "macros", "budget"),
    [
        ("conv2d", {"FILTERS": 1}, "bytes per FLOP"),
        ("conv2d-separable", {**SEPARABLE, "DOWN": 1}, "depthwise"),
        ("conv2d-separable", {**SEPARABLE, "FILTERS": 1, "ACROSS": 1}, "pointwise"),
        ("im2col", {"TAPS_FIRST": 1, **ATOMIC}, "store request"),
        ("spmv", {"LANES": 1}, "per nonzero"),
        ("spmm", {"DOWN": 1}, "load request"),
    ],
)
def test_naive_answers_are_right_but_miss_the_budget(name, macros, budget, tmp_path):
    verdict = grade_answer(name, macros, tmp_path)
    assert verdict.check("correctness").status == "passed", explain(verdict)
    assert verdict.check("efficiency").status == "failed", explain(verdict)
    assert budget in verdict.check("efficiency").message, explain(verdict)


@pytest.mark.parametrize(
    ("name", "macros"),
    [
        ("conv2d", {"FILTERS": 8}),
        ("conv2d-separable", SEPARABLE),
        ("im2col", {"TAPS_FIRST": 0, **ATOMIC}),
        ("spmv", {"LANES": 32}),
        ("spmv", {"LANES": 8}),
        ("spmm", {"DOWN": 0}),
        ("csr-to-csc", {"RANK": 1, "WARPS": 8}),
    ],
)
def test_plain_answers_pass(name, macros, tmp_path):
    verdict = grade_answer(name, macros, tmp_path)
    assert verdict.status == "passed", explain(verdict)
