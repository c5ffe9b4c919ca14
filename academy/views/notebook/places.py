"""How an output names a file."""

from dataclasses import dataclass
from os.path import relpath
from pathlib import Path
from urllib.parse import quote

from academy.course import Workspace


@dataclass(frozen=True)
class Place:
    label: str
    #: Relative to the notebook, which makes JupyterLab open the file in a tab.
    href: str | None = None


def place_of(path: Path, workspace: Workspace) -> Place:
    """A link only from inside the workspace: from elsewhere, as on the site, it could be dead."""
    here = Path.cwd()
    if not path.is_relative_to(workspace.root):
        return Place("/".join(path.parts[-3:]))
    if not here.is_relative_to(workspace.root):
        return Place(str(path.relative_to(workspace.root.parent)))
    label = path.name if path.parent == here else str(path.relative_to(workspace.root))
    return Place(label, quote(relpath(path)))
