from pathlib import Path

from academy.grading import Check, Verdict
from academy.grading.bench import Result
from academy.simulator.records import Finding
from academy.views.bench import show_results
from academy.views.verdict import show_verdicts

BUILT = Check("build", "passed", "Compiles.")


def failed(name, **details):
    checks = (BUILT, Check("correctness", "failed", f"{name}: c[b] is [/red]"))
    return Verdict(name, "failed", Path(f"{name}.cu"), "sim", 42, checks, **details)


def test_one_screen_has_a_line_each_and_the_first_failure_in_full(capsys):
    verdicts = [
        Verdict("one", "passed", Path("1.cu"), "sim", 42, (BUILT,), unchecked=("k",)),
        failed("two"),
        failed("three"),
        Verdict("four", "todo", Path("4.cu"), "sim"),
    ]
    assert show_verdicts(iter(verdicts), 4) == verdicts
    screen = capsys.readouterr().out
    assert "1 of 4 passed, 2 failed, 1 to do" in screen
    assert "went unchecked" in screen
    assert "two: c[b] is [/red]" in screen
    assert "three: c[b]" not in screen
    assert "four" not in screen
    assert "--seed 42" in screen


def test_findings_lead_and_the_learners_output_is_clipped(capsys):
    finding = Finding("race", "error", "", 0, (), "Two threads.")
    show_verdicts([failed("two", findings=(finding,), output="\x1b[2Jline\n" * 500)], 1)
    screen = capsys.readouterr().out
    assert screen.index("error[race]") < screen.index("correctness")
    assert "488 more lines" in screen
    assert "\x1b" not in screen


def test_the_ladder_shows_rates_against_the_baseline(capsys):
    rungs = [("slow", 0.1), ("fast", 0.01)]
    show_results(
        [Result(n, "m=9", s, "cuBLAS", 0.005, 0.005 / s, True, 10**11, 8) for n, s in rungs], "H100"
    )
    screen = capsys.readouterr().out
    assert screen.count("m=9, against cuBLAS") == 1
    assert "10.0 TFLOP/s  0.50× 20.0 TFLOP/s" in screen
