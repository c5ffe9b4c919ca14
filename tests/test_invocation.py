import subprocess
import sys

import pytest

from academy.invocation import academy_command


@pytest.fixture
def venv(home, monkeypatch):
    """A virtual environment whose programs print how they were called."""
    folder = home / ".venv" / "bin"
    folder.mkdir(parents=True)
    for name in ("python", "academy"):
        (folder / name).write_text(f'#!/bin/sh\nprintf "%s|" {name} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(folder / "python"))
    return folder


def test_after_make_the_command_names_the_environment(venv):
    assert academy_command("hint") == ".venv/bin/academy hint"


def test_in_an_active_environment_the_command_is_bare(venv, monkeypatch):
    monkeypatch.setenv("PATH", str(venv))
    assert academy_command("hint") == "academy hint"
    (venv / "academy").unlink()
    assert academy_command("hint") == "python -m academy hint"


def test_the_default_workspace_goes_unsaid(venv, home):
    assert academy_command("list", workspace=home / "workspace") == ".venv/bin/academy list"


def test_the_command_works_as_typed_from_elsewhere(venv, home, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    command = academy_command("hint", workspace=home / "it's mine")
    output = subprocess.check_output(command, shell=True, text=True)
    assert output == f"academy|hint|--workspace|{home}/it's mine|"
