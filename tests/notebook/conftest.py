import pytest

from academy.notebook.desk import WORKSPACE_VARIABLE


@pytest.fixture(autouse=True)
def _empty_folder(home, monkeypatch):
    monkeypatch.delenv(WORKSPACE_VARIABLE, raising=False)


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """An IPython with the magics, which keeps what they display in `shown`."""
    interactive = pytest.importorskip("IPython.core.interactiveshell")
    from academy.notebook import magics

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    shell = interactive.InteractiveShell(user_ns={})
    shell.shown = []
    monkeypatch.setattr(magics, "_display", shell.shown.append)
    magics.register(shell)
    return shell
