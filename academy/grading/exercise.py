"""Grading one file: build it, run it on the simulator, then on the card, and give the verdict."""

import re
import secrets
from dataclasses import replace
from pathlib import Path

from academy.backends import Card, choose_backend
from academy.course import Exercise
from academy.errors import AcademyError, MachineError
from academy.grading.answer import Answer
from academy.grading.calls import simulate_calls
from academy.grading.checks import check_safety, not_simulated, wrong_answer
from academy.grading.metrics import NO_BUDGET, check_efficiency, find_metric
from academy.grading.on_card import build_check, build_for_card, run_on_card
from academy.grading.outcome import Outcome, distinct
from academy.grading.programs import run_program_cases
from academy.grading.unsimulated import grader_for
from academy.grading.verdict import Check, Status, Verdict
from academy.problems.base import KernelProblem
from academy.processes.background import in_background
from academy.simulator import demangle, simulator_target
from academy.simulator.records import faults
from academy.toolchain import Build, CompileError, find_compiler


def fresh_seed() -> int:
    return secrets.randbelow(1_000_000)


def grade_exercise(
    exercise: Exercise, source: Path, *, backend: str | None = None, seed: int | None = None
) -> Verdict:
    """Grade `source` as an answer to `exercise`, on fresh inputs unless `seed` repeats some."""
    chosen = choose_backend(backend)
    answer = Answer(exercise, source.resolve())
    for budget in exercise.budgets:
        find_metric(budget.metric, answer.problem)
    seed = fresh_seed() if seed is None else seed
    verdict = Verdict(
        exercise.name, "failed", answer.source, chosen.name, seed, simulated=not exercise.needs
    )
    try:
        grade = grader_for(answer.problem) if exercise.needs else _grade
        verdict = grade(answer, chosen.card, seed, verdict)
    except CompileError as error:
        waiting = [Check(name, "skipped", "Waits for the build.") for name in answer.problem.checks]
        return replace(verdict, checks=(Check("build", "failed", error.log), *waiting[1:]))
    except MachineError as error:
        untried = tuple(Check(name, "skipped", str(error)) for name in answer.problem.checks)
        return replace(verdict, status="skipped", checks=untried, trouble=str(error))
    checks = tuple(check for check in verdict.checks if check.name in answer.problem.checks)
    return replace(verdict, checks=checks, status=_status(exercise, checks))


def _status(exercise: Exercise, checks: tuple[Check, ...]) -> Status:
    if any(check.status == "failed" for check in checks):
        return "failed"
    # Most machines have no card, and the simulator runs no exercise that has needs.
    excused = ("speed", "safety") if exercise.needs else ("speed",)
    unjudged = any(check.status == "skipped" and check.name not in excused for check in checks)
    return "skipped" if unjudged else "passed"


def _grade(answer: Answer, card: Card | None, seed: int, verdict: Verdict) -> Verdict:
    no_gpu = _why_not_on_card(answer.exercise, card)
    card = None if no_gpu else card
    debugging = in_background(lambda: _simulate(answer, seed, debug=True))
    card_builds = in_background(lambda: build_for_card(answer, card)) if card else None
    try:
        built, optimised = _simulate(answer, seed, debug=False)
    finally:
        debugging.exception()
    debug = debugging.result()[1]
    findings = distinct([*optimised.findings, *debug.findings])
    backwards = isinstance(answer.problem, KernelProblem) and answer.problem.any_order
    second = ", with blocks and warps run last first" if backwards else ", built with -G"
    runs = {"": optimised, second: debug}

    gpu = None
    speed = Check("speed", "skipped", no_gpu or "Waits for a right and safe answer.")
    if answer.exercise.speed is None:
        speed = replace(speed, message="This exercise sets no goal.")
    # A kernel that is known to be faulty stays off the card, where it could hang a desktop.
    if card and card_builds and not (optimised.failure or debug.failure or faults(findings)):
        try:
            runs[f", on the {card.name}"] = gpu = run_on_card(answer, *card_builds.result(), seed)
            speed = gpu.speed or speed
        except AcademyError as error:
            speed = Check("speed", "skipped", f"The {card.name} could not be used. {error}")

    failed = next(((run.failure, where) for where, run in runs.items() if run.failure), None)
    if failed:
        correctness = wrong_answer(*failed, findings)
        verdict = replace(verdict, mismatch=failed[0].mismatch, output=failed[0].output)
    elif optimised.final_finding:
        correctness = not_simulated("correctness", optimised.final_finding)
    else:
        also = f", and {gpu.cases_passed} on the {card.name}" if card and gpu else ""
        message = f"{optimised.cases_passed} cases on the simulator{also}."
        correctness = Check("correctness", "passed", message)

    launched = gpu.kernels if gpu and gpu.kernels_known and not gpu.failure else None
    complete = not (optimised.failure or optimised.final_finding or debug.failure)
    if complete:
        kernels = (_kernels_in(built.path) if launched is None else launched) - _linked(answer)
        # CUB compiles variants of its kernels that few calls take, and they are not the user's.
        own = {name for name in kernels if not name.startswith(("cub::", "thrust::"))}
        verdict = replace(verdict, unchecked=tuple(sorted(own - optimised.kernels)))
    safety = check_safety(
        findings, complete=complete, unchecked=verdict.unchecked, launched=launched is not None
    )
    efficiency = Check("efficiency", "skipped", "Waits for a right answer on the simulator.")
    if not answer.exercise.budgets:
        efficiency = replace(efficiency, message=NO_BUDGET)
    if optimised.metrics and isinstance(problem := answer.problem, KernelProblem):
        budgets = answer.exercise.budgets
        efficiency = check_efficiency(budgets, optimised.metrics, problem.budget_case, problem)
    checks = (build_check(built), correctness, safety, efficiency)
    return replace(
        verdict, checks=(*checks, speed), findings=tuple(findings), metrics=optimised.metrics
    )


def _why_not_on_card(exercise: Exercise, card: Card | None) -> str | None:
    if card is None:
        return "Needs a GPU: the simulator counts, and does not time."
    if exercise.min_arch and card.arch < exercise.min_arch:
        return f"Needs sm_{exercise.min_arch} or newer, and the {card.name} is sm_{card.arch}."
    return None


def _simulate(answer: Answer, seed: int, *, debug: bool) -> tuple[Build, Outcome]:
    built, problem = answer.build_for_simulator(debug=debug), answer.problem
    if isinstance(problem, KernelProblem):
        return built, simulate_calls(problem, answer.source, built.path, seed, debug=debug)
    return built, run_program_cases(problem, answer.source, built.path, seed, debug=debug)


def _linked(answer: Answer) -> set[str]:
    """The kernels that come with the problem, and so are not the learner's."""
    if not isinstance(problem := answer.problem, KernelProblem):
        return set()
    return set().union(*map(_kernels_in, problem.linked(simulator_target(), find_compiler())))


def _kernels_in(built: Path) -> set[str]:
    """Without a card, all that is known of a full-size call is that it launches some of these."""
    symbols = re.findall(rb"\.entry\s+([\w$]+)\s*\(", built.read_bytes())
    return {demangle(symbol.decode()) for symbol in symbols}
