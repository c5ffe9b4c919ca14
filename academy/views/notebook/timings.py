"""One exercise's recorded timings, as a table."""

from academy.grading.bench import Result
from academy.grading.speed import is_memory_bound
from academy.results import Recording
from academy.views.figures.canvas import rounded
from academy.views.notebook.output import Output, render


def timings_output(recording: Recording, name: str) -> Output:
    results = [result for result in recording.results if result.exercise == name]
    caption = f"The reference solution to {name}, recorded on an {recording.device}"
    first = results[0].baseline
    heads = ["Size", "Time", "Rate", f"Share of {first}"]
    rows = [[r.case, f"{rounded(r.seconds * 1e3)} ms", _rate(r), _share(r, first)] for r in results]
    text = "\n".join([caption, *(" | ".join(row) for row in (heads, *rows))])
    return Output(render("timings", caption=caption, heads=heads, rows=rows), text)


def _share(result: Result, usual: str) -> str:
    return f"{result.ratio:.1%}" + f" of {result.baseline}" * (result.baseline != usual)


def _rate(result: Result) -> str:
    if result.tokens:
        return result.rate(result.seconds)
    if is_memory_bound(result.flops, result.bytes, result.baseline):
        return f"{rounded(result.bytes / result.seconds / 1e9)} GB/s"
    return f"{rounded(result.flops / result.seconds / 1e12)} TFLOP/s"
