"""The recorded timings, as tables and a picture."""

import json
from itertools import groupby

from academy.grading.bench import Result
from academy.results import SHIPPED, load_results
from academy.views import figures
from generators.embedding import embed, table


def _provenance() -> str:
    records = {file.stem: json.loads(file.read_bytes()) for file in sorted(SHIPPED.glob("*.json"))}
    rows = ([name, r["device"], r["driver"], f"`{r['commit']}`"] for name, r in records.items())
    return table(["Recording", "Card", "Driver", "Commit"], rows)


def _tables(*, headline: bool) -> str:
    parts = []
    results = (result for result in load_results().results if result.headline == headline)
    for baseline, rows in groupby(results, key=lambda result: result.baseline):
        header = ["Exercise", "Size", "Time:", "Speed:", f"{baseline}:", "Ratio:"]
        parts.append(table(header, map(_row, rows)))
    return '<div class="timings" markdown>\n\n' + "\n\n".join(parts) + "\n\n</div>"


def _row(result: Result) -> list[str]:
    rates = map(result.rate, (result.seconds, result.baseline_seconds))
    time = f"{result.seconds * 1e3:#.3g}".rstrip(".")
    return [f"`{result.exercise}`", result.case, f"{time} ms", *rates, f"{result.ratio:.2f}×"]


GENERATORS = {
    "ladder-picture": lambda: embed(figures.ladder().html),
    "recorded-on": _provenance,
    "headline-timings": lambda: _tables(headline=True),
    "other-timings": lambda: _tables(headline=False),
}
