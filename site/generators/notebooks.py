"""Runs a notebook away from anybody's files, and writes it out as Markdown."""

import base64
import functools
import html
import os
import re
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError
from nbformat import NotebookNode
from traitlets.config import Config

import academy
from academy.errors import AcademyError
from academy.notebook.desk import WORKSPACE_VARIABLE
from generators.embedding import embed

_SECONDS_FOR_A_CELL = 600
#: Each lesson's first cell says how to install the course, which a reader of the site need not do.
_SET_UP = "try:\n    import academy\n"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def as_markdown(path: Path) -> str:
    try:
        cells = _executed(path.read_text(encoding="utf-8-sig")).cells
    except (CellExecutionError, CellTimeoutError) as error:
        raise AcademyError(f"A cell of {path} fails. {error}") from error
    return "\n\n".join(_cell(cell) for cell in cells if not cell.source.startswith(_SET_UP))


@functools.cache  # While serving, an edit to one page must not run every lesson again.
def _executed(source: str) -> NotebookNode:
    notebook: NotebookNode = nbformat.reads(source, as_version=4)  # type: ignore[no-untyped-call]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            WORKSPACE_VARIABLE: str(Path(folder, "workspace")),
            "PYTHONPATH": str(Path(academy.__file__).parents[1]),
        }
        # Kernels that start side by side could otherwise choose the same port.
        sockets = Config(KernelManager={"transport": "ipc", "ip": str(Path(folder, ".kernel"))})
        client = NotebookClient(
            notebook, config=sockets, timeout=_SECONDS_FOR_A_CELL, coalesce_streams=True
        )
        client.execute(cwd=folder, env=environment)
    return notebook


def _cell(cell: NotebookNode) -> str:
    if cell.cell_type != "code":
        # Jupyter reads Markdown inside HTML unasked.
        return str(cell.source).replace("<details>", '<details markdown="1">')
    # Findings count `%%cuda` as line 1, and so do these numbers.
    language = 'cuda linenums="1"' if cell.source.startswith("%%cuda") else "python"
    code = f"``````{language}\n{cell.source}\n``````"
    shown = "".join(map(_output, cell.outputs))
    if not shown:
        return code
    return f"{code}\n\n" + embed(f'<div class="cell-output">{shown}</div>')


def _output(output: NotebookNode) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return str(data["text/html"])
    alt = html.escape(data.get("text/plain", ""))
    if "image/svg+xml" in data:
        encoded = base64.b64encode(data["image/svg+xml"].encode()).decode()
        return f'<img alt="{alt}" src="data:image/svg+xml;base64,{encoded}">'
    if "image/png" in data:
        return f'<img alt="{alt}" src="data:image/png;base64,{data["image/png"]}">'
    printed = output.get("text") or data.get("text/plain") or "\n".join(output.get("traceback", []))
    return f'<pre class="printed">{html.escape(_COLOUR.sub("", printed).rstrip())}</pre>'
