import io
from pathlib import Path

from rich.console import Console

from academy.grading import Check, Verdict
from academy.grading.bench import Result
from academy.simulator.records import Finding
from academy.views.bench import show_results
from academy.views.verdict import show_verdict, show_verdicts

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


def test_every_error_is_shown_and_only_warnings_are_left_out(capsys):
    severities = ["warning", *["error"] * 5, "warning"]
    findings = [Finding("race", s, "", 0, (), f"Number {n}.") for n, s in enumerate(severities)]
    show_verdicts([failed("two", findings=tuple(findings))], 1)
    screen = capsys.readouterr().out
    assert (screen.count("error[race]"), "2 more warnings" in screen) == (5, True)


def test_the_ladder_shows_rates_against_the_baseline(capsys):
    rungs = [("slow", 0.1), ("fast", 0.01)]
    show_results(
        [Result(n, "m=9", s, "cuBLAS", 0.005, 0.005 / s, True, 10**11, 8) for n, s in rungs], "H100"
    )
    screen = capsys.readouterr().out
    assert screen.count("m=9, against cuBLAS") == 1
    assert "10.0 TFLOP/s  0.50× 20.0 TFLOP/s" in screen


def test_a_verdict_fits_a_terminal_and_paths_are_short(home):
    file = home / "workspace/01-a-long-module-name/02-a-long-lesson-name/k.cu"
    remark = 'Remark: The warnings can be suppressed with "-diag-suppress <warning-number>"'
    checks = (
        Check("build", "passed", f"Compiles, with warnings:\n{file}(2): warning\n\n{remark}"),
        Check("correctness", "failed", f"At n=1: {file}:27: " + "it failed, " * 20),
    )
    screen = io.StringIO()
    console = Console(file=screen, width=80, force_terminal=True, color_system=None, soft_wrap=True)
    show_verdict(Verdict("k", "failed", file, "sim", 1, checks), console)
    lines = screen.getvalue().splitlines()
    assert max(map(len, lines)) <= 80
    assert f"{file.relative_to(home)}(2): warning" in lines
    assert "At n=1: k.cu:27: it failed" in screen.getvalue()
    assert "Remark" not in screen.getvalue()
