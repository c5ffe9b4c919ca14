"""Reading the README and the site's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = ROOT / "site" / "pages"
DOCUMENTS = [README, *sorted(PAGES.rglob("*.md"))]

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read(path):
    return path.read_text(encoding="utf-8")


def manual(name):
    return read(PAGES / "manual" / f"{name}.md")


def blocks(text, language):
    return [body for found, body in _FENCED.findall(text) if found == language]


def code_spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", _FENCED.sub("", text))]


def section(text, heading):
    return text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def rows(text):
    """The cells of each table row that begins with code."""
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| `")]


def row_names(text):
    return {name for row in rows(text) for name in code_spans(row[0])}
