"""`academy bench`."""

import typer

from academy.cli.options import JsonOption, NamesArgument, write_json
from academy.errors import AcademyError


def bench(names: NamesArgument = None, json_out: JsonOption = None) -> None:
    """Time the reference solutions against cuBLAS and copy bandwidth. Needs a GPU."""
    from academy.backends import choose_backend
    from academy.course import load_course
    from academy.grading import bench as benchmark
    from academy.views.bench import show_results

    selected = load_course().select(names or [])
    card = choose_backend("gpu").card
    assert card
    exercises = [exercise for exercise in selected if benchmark.can_bench(exercise, card)]
    if not exercises:
        raise AcademyError(f"None of these exercises can be timed on the {card.name}.")
    try:
        results = show_results(benchmark.bench(exercises, card), card.name)
    except benchmark.SolutionError as error:
        typer.echo(f"failed: {error}", err=True)
        raise typer.Exit(1) from error
    if json_out:
        write_json(json_out, benchmark.to_json(results, card))
