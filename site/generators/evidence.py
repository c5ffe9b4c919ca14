"""The simulator's verdicts on the faulty programs, beside those recorded from compute-sanitizer."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

from academy.errors import AcademyError
from generators.embedding import table, text

FAULTS = Path(__file__).parents[2] / "tests" / "simulator" / "faults"
_TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
_CELLS = {"silent": "–", "error": "**error**"}


def _record() -> dict[str, Any]:
    record: dict[str, Any] = json.loads((FAULTS / "sanitizer.json").read_bytes())
    present = {f"{path.parent.name}/{path.stem}" for path in FAULTS.glob("*/*.cu")}
    if unmatched := present ^ record["programs"].keys():
        names = ", ".join(sorted(unmatched))
        raise AcademyError(f"sanitizer.json and the faults' folders disagree about: {names}.")
    return record


def _summary() -> str:
    record = _record()
    programs = record["programs"].values()
    ran = [p for p in programs if p["plain"] != "hangs"]
    flagged = [p for p in ran if {"error", "warning"} & set(p["fault"].values())]
    unharmed = [p for p in programs if p["plain"] == "same output"]
    alarms = [p for p in programs if set(p["twin"].values()) != {"silent"}]
    return (
        f"- The simulator reports all {len(programs)} faults.\n"
        f"- The {len(programs) - len(ran)} programs that hang on the card were not run under the "
        f"tools. Of the other {len(ran)}, at least one tool reports {len(flagged)}, and all four "
        f"are silent on {len(ran) - len(flagged)}.\n"
        f"- {len(unharmed)} of the faulty programs print the right answer on the card.\n"
        f"- The simulator is silent on every twin. The tools report {len(alarms) or 'none'}.\n\n"
        f"Recorded on an {record['card']} with driver {record['driver']}, nvcc {record['nvcc']} "
        f"and compute-sanitizer {record['sanitizer']}."
    )


def _table() -> str:
    rows = []
    programs = sorted(_record()["programs"].items())
    for kind, group in groupby(programs, key=lambda item: item[0].partition("/")[0]):
        for name, seen in group:
            mistake = (FAULTS / f"{name}.cu").read_text().partition("\n")[0].removeprefix("// ")
            stem = name.partition("/")[2]
            found = f"**{kind}**" + (" with `--debug`" if stem.startswith("debug_") else "")
            tools = (_CELLS.get(seen["fault"][tool], seen["fault"][tool]) for tool in _TOOLS)
            rows.append([f"`{stem}`<br>{text(mistake)}", found, *tools, seen["plain"]])
    return table(["Program", "Simulator", *_TOOLS, "Plain run"], rows)


GENERATORS = {"faults-summary": _summary, "faults": _table}
