"""Answers that are right, follow the lesson, and look nothing like its solution."""

import codecs

import pytest

from tests.solutions.grading import (
    answer_text,
    explain,
    grade_file,
    grade_text,
    solution_text,
    tiles,
)


def textbook(size, at, **macros):
    return answer_text("tiled", T=size, **{"AT(y, x)": f"({at})"}, **macros)


TYPICAL = {
    "double-sums": ("sgemm-coalesced", answer_text("direct", WIDE=16, TALL=16, SUM="double")),
    "padded-16-split-k": ("sgemm-tiled", textbook(16, "y * 17 + x", SPLIT=2)),
    "64x64-by-4x4": ("sgemm-register-tiles", tiles("blocked", (64, 64, 16, 4, 4))),
    "fast-and-fallback": ("sgemm-warp-tiles", tiles("whole_tiles", (128, 128, 8, 8, 8))),
    "thread-pipeline": ("sgemm-double-buffer", answer_text("pipelined", STAGES=3)),
    "wmma-on-copies": ("gemm-wmma", answer_text("wmma_padded", FM=16, FN=16)),
    "wmma-staged-64": ("gemm-wmma", answer_text("wmma_staged", TILE=64)),
}
OTHERS = {
    "grid-stride-float4": ("first-kernel", answer_text("vector_add")),
    "block-to-a-row": ("fix-the-overrun", answer_text("matvec", THREADS=1024)),
    "sums-in-c": ("sgemm-naive", answer_text("direct", WIDE=3, TALL=5, IN_PLACE=1)),
    "one-row-blocks": ("sgemm-coalesced", answer_text("direct", WIDE=256, TALL=1, SUM="float")),
    "warp-to-an-element": ("sgemm-naive", answer_text("dot_products", LANES=32)),
    "swizzled-32": ("sgemm-tiled", textbook(32, "y * 32 + (x ^ y)")),
    "odd-tile": ("fix-the-race", textbook(20, "x * 20 + y")),
    "1d-register-tiles": ("sgemm-tiled", tiles("blocked", (64, 64, 8, 8, 1))),
    "32x32-by-4x4": ("sgemm-register-tiles", tiles("blocked", (32, 32, 32, 4, 4))),
    "128x128-by-8x8": ("sgemm-register-tiles", tiles("blocked", (128, 128, 8, 8, 8))),
    "over-48-kb": ("sgemm-register-tiles", tiles("blocked", (256, 128, 32, 8, 8))),
    "float4-by-4x4": ("sgemm-vectorized", tiles("whole_tiles", (64, 64, 16, 4, 4))),
    "raw-cp-async": ("sgemm-double-buffer", tiles("whole_tiles", (128, 64, 16, 8, 4), STAGES=3)),
    "block-pipeline": ("sgemm-double-buffer", answer_text("pipelined", STAGES=2, BLOCK=1)),
    "zero-fill": ("sgemm-double-buffer", answer_text("pipelined", STAGES=2, ZERO_FILL=1)),
    "wmma-8x32": ("gemm-wmma", answer_text("wmma_padded", FM=8, FN=32)),
    "wmma-staged-16": ("gemm-wmma", answer_text("wmma_staged", TILE=16)),
}


@pytest.mark.parametrize(
    ("exercise", "text"),
    [
        *(pytest.param(*case, id=name, marks=pytest.mark.slow) for name, case in TYPICAL.items()),
        *(pytest.param(*case, id=name, marks=pytest.mark.full) for name, case in OTHERS.items()),
    ],
)
def test_a_sound_answer_passes_without_a_finding(exercise, text, tmp_path):
    verdict = grade_text(exercise, text, tmp_path)
    assert (verdict.status, verdict.findings) == ("passed", ()), explain(verdict)


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        pytest.param(b"", "cp1252", marks=pytest.mark.slow, id="windows-1252"),
        pytest.param(codecs.BOM_UTF8, "utf-8", marks=pytest.mark.full, id="utf-8"),
    ],
)
def test_a_file_saved_on_windows_gets_the_same_verdict(mark, encoding, tmp_path):
    path = tmp_path / "My Documents" / "Übung 7" / "my answer.cu"
    path.parent.mkdir(parents=True)

    def verdict_on(text):
        saved = text.replace(";\n", ";  // Größe ± 5 € … “tile”\n").replace("\n", "\r\n")
        path.write_bytes(mark + saved.encode(encoding))
        return grade_file("sgemm-tiled", path)

    text = solution_text("sgemm-tiled")
    assert verdict_on(text).status == "passed"
    findings = verdict_on(text.replace("row < m && col < n", "row < m")).findings
    line = text.split("\n").index("    out = alpha * sum + beta * out;") + 1
    assert ("out-of-bounds", str(path), line) in {(f.kind, f.file, f.line) for f in findings}
