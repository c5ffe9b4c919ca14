"""Finished HTML and tables, for use in a page's Markdown."""

import hashlib
import re
from collections.abc import Iterable, Sequence

_HTML: dict[str, str] = {}


def embed(html: str) -> str:
    """A stand-in that Markdown leaves alone, and that `embed_all` replaces."""
    key = hashlib.sha256(html.encode()).hexdigest()
    _HTML[key] = html
    return f'<div data-embed="{key}"></div>'


def embed_all(page: str) -> str:
    return re.sub(r'<div data-embed="(\w+)"></div>', lambda match: _HTML[match[1]], page)


def text(words: str) -> str:
    """Words as they are in a table or a link. Only `code` is still markup."""
    parts = re.split(r"(`[^`]*`)", " ".join(words.split()))
    parts[::2] = [re.sub(r"[\\*_\[\]|<>&$]", lambda c: f"&#{ord(c[0])};", p) for p in parts[::2]]
    return "".join(parts)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A heading that ends in a colon stands over a right-aligned column."""
    rule = ["---:" if name.endswith(":") else "---" for name in header]
    lines = [[name.removesuffix(":") for name in header], rule, *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
