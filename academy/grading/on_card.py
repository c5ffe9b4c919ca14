"""An answer on the card: beside the simulator, or alone where the exercise has needs."""

from dataclasses import replace
from pathlib import Path

from academy.backends import Card
from academy.errors import AcademyError
from academy.grading.answer import Answer
from academy.grading.checks import wrong_answer
from academy.grading.instructions import check_instructions
from academy.grading.needs import missing_needs
from academy.grading.on_gpu import GpuOutcome, run_on_gpu
from academy.grading.programs import run_program_cases
from academy.grading.verdict import Check, Verdict
from academy.problems.base import KernelProblem
from academy.toolchain import Build, CompileError

_UNSIMULATED = Check(
    "safety", "skipped", "The simulator cannot run this exercise. Try compute-sanitizer on it."
)


def build_for_card(answer: Answer, card: Card) -> tuple[Path, Path | None]:
    """The answer's build, and the solution's where the answer is timed against it."""
    exercise, library = answer.exercise, answer.build_for_card(card).path
    if exercise.speed is None or "speed" not in answer.problem.checks:
        return library, None
    if not exercise.solution.exists():
        return library, None
    try:
        return library, Answer(exercise, exercise.solution).build_for_card(card).path
    except CompileError as error:
        raise AcademyError(f"The solution does not build for it:\n{error.log}") from error


def run_on_card(answer: Answer, built: Path, solution: Path | None, seed: int) -> GpuOutcome:
    problem, exercise = answer.problem, answer.exercise
    if isinstance(problem, KernelProblem):
        fenced = bool(exercise.needs)
        return run_on_gpu(problem, built, solution, exercise.speed, seed, fenced=fenced)
    outcome = run_program_cases(problem, answer.source, built, seed, on_gpu=True)
    return GpuOutcome(outcome.cases_passed, outcome.failure, kernels_known=False)


def grade_on_card_alone(answer: Answer, card: Card | None, seed: int, verdict: Verdict) -> Verdict:
    """The verdict with its checks. Where a need is missing, the answer is only compiled."""
    missing = missing_needs(answer.exercise, card)
    if missing or card is None:
        compiles = build_check(answer.build_without_running())
        later = [Check(name, "skipped", " ".join(missing)) for name in answer.problem.checks[1:]]
        return replace(verdict, checks=(compiles, *later))
    built = answer.build_for_card(card)
    outcome = run_on_card(answer, *build_for_card(answer, card), seed)
    efficiency = Check("efficiency", "skipped", "Waits for a right answer.")
    if failure := outcome.failure:
        correctness = wrong_answer(failure, f", on the {card.name}", [])
        verdict = replace(verdict, mismatch=failure.mismatch, output=failure.output)
    else:
        message = f"{outcome.cases_passed} cases on the {card.name}."
        correctness = Check("correctness", "passed", message)
        if isinstance(problem := answer.problem, KernelProblem):
            launched = outcome.kernels if outcome.kernels_known else None
            efficiency = check_instructions(problem.instructions, built.path, launched)
    speed = outcome.speed or replace(efficiency, name="speed")
    checks = (build_check(built), correctness, _UNSIMULATED, efficiency, speed)
    return replace(verdict, checks=checks)


def build_check(built: Build) -> Check:
    warnings = f", with warnings:\n{built.warnings}" if built.warnings else "."
    return Check("build", "passed", f"Compiles{warnings}")
