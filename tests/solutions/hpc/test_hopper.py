"""The four Hopper exercises. Without an sm_90 card, what can be tested is what they compile to."""

import ctypes
import json
import re
import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

from academy.backends import probe_gpu
from academy.course import include_dir
from academy.grading import grade_exercise
from academy.grading.answer import Answer
from academy.grading.compare import compare, draw
from academy.problems import find_problem
from academy.problems.base import buffers
from academy.problems.hpc._hopper_gemm import product_case
from academy.toolchain import build
from academy.toolchain.builds import hopper_target
from tests.solutions.grading import COURSE, SEED, answer_text, explain, replaced, solution_text

NAMES = ["tma-copy", "cluster-reduce", "gemm-wgmma", "gemm-fp8"]

#: An exercise, edits to its solution, and what the report must say.
MUTANTS = {
    "map as wide as the pitch": (
        "tma-copy",
        {f"({side}, size,": f"({side}, {{{side}_pitch, rows}}," for side in ("source", "target")},
        "as wide as the pitch",
    ),
    "pitch in floats": ("tma-copy", {"source_pitch * sizeof(float)": "source_pitch"}, "16 bytes"),
    "waits for bytes that never come": (
        "tma-copy",
        {"expect(sizeof(tile))": "expect(2 * sizeof(tile))"},
        "cudaErrorLaunchFailure",
    ),
    "only its own slice": (
        "cluster-reduce",
        {"rsqrtf(total)": "rsqrtf(squares)"},
        "scaled by its own sum",
    ),
    "divides zero by zero": ("cluster-reduce", {"total > 0.0f ?": "total >= 0.0f ?"}, "zeros"),
    "forgets earlier stages": ("gemm-wgmma", {"k_start > 0": "false"}, "again at every stage"),
    "keeps the last tile's sums": ("gemm-wgmma", {"k_start > 0": "step > 0"}, "wrong"),
    "descriptors that stay put": (
        "gemm-wgmma",
        {"[first_row][i]": "[first_row][0]", "b[0][i]": "b[0][0]"},
        "stay at the start of the stage",
    ),
    "a producer that does not wait": (
        "gemm-wgmma",
        {"shared.empty[step % kStages].wait(step / kStages - 1);": ""},
        "At m=",
    ),
    "no promotion": (
        "gemm-fp8",
        {
            "kPartCols = 128": "kPartCols = 256",
            "float part[kPartCols / 2];": "auto& part = sums;",
            "i > 0);": "true);",
            "sums[col / 2 + i] += part[i];": "{}",
        },
        "no negative values",
    ),
}

SOUND = {
    "cluster-reduce": answer_text("cluster_of_eight"),
    "gemm-wgmma": answer_text("hopper_gemm"),
    "gemm-fp8": answer_text("hopper_gemm", FP8=1),
}


@pytest.fixture
def hopper():
    if probe_gpu().card.arch != 90:
        pytest.skip("needs an sm_90 card")


def grade(name, text, folder):
    (folder / "answer.cu").write_text(text)
    return grade_exercise(COURSE.exercise(name), folder / "answer.cu", backend="gpu", seed=SEED)


def solution_build(name):
    exercise = COURSE.exercise(name)
    return Answer(exercise, exercise.solution).build_without_running()


def call_solution(name, *arguments):
    """The error's text, or None. Addresses come as c_void_p."""
    entry = ctypes.CDLL(str(solution_build(name).path)).academy_entry
    entry.restype = ctypes.c_char_p
    error = entry(*arguments, ctypes.c_void_p())
    return error and error.decode()


def judge(name, case, output):
    """The grader's complaint about what `output` makes of the exact answer, or None."""
    trial = draw(find_problem(name), case, SEED)
    ((array, expected),) = trial.expected.items()
    dtype = buffers(trial.arguments)[array].data.dtype
    difference = compare(trial, {array: output(expected.value).astype(dtype)})
    return difference and difference[0]


@pytest.mark.parametrize("name", NAMES)
def test_the_rounded_answer_passes_and_one_that_is_a_percent_low_fails(name):
    case = find_problem(name).cases[4]
    assert judge(name, case, lambda exact: exact) is None
    assert judge(name, case, lambda exact: 0.99 * exact)


@pytest.mark.parametrize("name", NAMES[2:])
def test_each_mistake_is_named_once_it_is_rounded_to_bf16(name):
    trial = draw(find_problem(name), product_case(40, 24, 256), SEED)
    for mistake in trial.problem.mistakes(trial.arguments):
        assert mistake.description in compare(trial, {"c": mistake.value.astype(bfloat16)})[0]


def test_bf16_results_must_be_rounded_and_not_cut_off():
    def cut(exact):
        return (exact.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)

    assert judge("gemm-wgmma", find_problem("gemm-wgmma").cases[4], cut)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_ptxas_has_nothing_to_say(name):
    """It would if it serialised wgmma or ignored setmaxnreg, which only a card's clock shows."""
    assert solution_build(name).warnings == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes", "said"),
    [
        ("tma-copy", (3, 5, 8, 8), "a multiple of 4 columns, not 5"),
        ("cluster-reduce", (1, 262_145), "at most 262144 columns, not 262145"),
    ],
)
def test_a_size_past_the_stated_limits_is_refused(name, sizes, said):
    assert said in call_solution(name, ctypes.c_void_p(), ctypes.c_void_p(), *sizes)


@pytest.mark.full
@pytest.mark.gpu
@pytest.mark.parametrize("mutant", MUTANTS)
def test_a_classic_mistake_fails(mutant, hopper, tmp_path):
    name, edits, said = MUTANTS[mutant]
    verdict = grade(name, replaced(solution_text(name), edits), tmp_path)
    assert verdict.check("correctness").status == "failed", explain(verdict)
    assert said in verdict.check("correctness").message, explain(verdict)


@pytest.mark.full
@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_the_stub_fails(name, hopper, tmp_path):
    verdict = grade(name, COURSE.exercise(name).stub.read_text(), tmp_path)
    assert verdict.check("build").message == "Compiles."
    assert verdict.check("correctness").status == "failed", explain(verdict)


@pytest.mark.full
@pytest.mark.gpu
@pytest.mark.parametrize("name", SOUND)
def test_the_answer_that_the_hints_describe_passes(name, hopper, tmp_path):
    verdict = grade(name, SOUND[name], tmp_path)
    assert verdict.status == "passed", explain(verdict)


@pytest.mark.full
@pytest.mark.gpu
def test_a_right_answer_without_a_cluster_fails_efficiency(hopper, tmp_path):
    verdict = grade("cluster-reduce", answer_text("block_per_row"), tmp_path)
    assert verdict.check("correctness").status == "passed", explain(verdict)
    assert verdict.check("efficiency").status == "failed", explain(verdict)


@pytest.mark.full
@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_outputs_of_more_than_two_billion_elements(name, hopper):
    import cupy

    rows, cols, k = 32_771, 65_536, 16
    if name.startswith("gemm"):
        operand = bfloat16 if name == "gemm-wgmma" else float8_e4m3fn
        inputs = [np.ones((count, k), operand) for count in (rows, cols)]
        inputs += [np.ones(count, np.float32) for count in (rows, cols) if name == "gemm-fp8"]
        inputs = [cupy.asarray(array.view(np.uint8)) for array in inputs]
        right, sizes = np.array(k, bfloat16).view(np.uint16), (rows, cols, k)
    else:
        inputs = [cupy.full((rows, cols), 1 / 256, np.float32)]
        right, sizes = np.float32(1 / 256), (rows, *[cols] * (3 if name == "tma-copy" else 1))
    output = cupy.zeros((rows, cols), right.dtype)
    addresses = [ctypes.c_void_p(array.data.ptr) for array in (*inputs, output)]
    assert call_solution(name, *addresses, *sizes) is None
    assert [output.min().item(), output.max().item()] == pytest.approx([right.item()] * 2)


@pytest.mark.full
@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES[:2])
def test_a_lessons_listing_prints_what_the_lesson_records(name, hopper, tmp_path):
    cells = json.loads(COURSE.exercise(name).notebook.read_text())["cells"]
    prose = "\n".join("".join(cell["source"]) for cell in cells)
    listing, recorded = re.findall(r"```(?:cpp|text)\n(.*?)```", prose, re.DOTALL)
    (source := tmp_path / "listing.cu").write_text(listing)
    program = build(source, hopper_target(program=True), include_dirs=[include_dir()]).path
    assert subprocess.run([program], capture_output=True, text=True, check=True).stdout == recorded
