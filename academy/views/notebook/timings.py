"""One exercise's recorded timings, as a table."""

from academy.grading.bench import Result
from academy.problems.base import COPY_BASELINE
from academy.results import Recording
from academy.views.figures.canvas import rounded
from academy.views.notebook.output import Output, render


def timings_output(recording: Recording, name: str) -> Output:
    results = [result for result in recording.results if result.exercise == name]
    caption = f"The reference solution to {name}, recorded on an {recording.device}"
    heads = ["Size", "Time", "Rate", f"Share of {results[0].baseline}"]
    rows = [[r.case, f"{rounded(r.seconds * 1e3)} ms", _rate(r), f"{r.ratio:.1%}"] for r in results]
    text = "\n".join([caption, *(" | ".join(row) for row in (heads, *rows))])
    return Output(render("timings", caption=caption, heads=heads, rows=rows), text)


def _rate(result: Result) -> str:
    if result.baseline == COPY_BASELINE:
        return f"{rounded(result.bytes / result.seconds / 1e9)} GB/s"
    return f"{rounded(result.flops / result.seconds / 1e12)} TFLOP/s"
