"""The package works away from its checkout, however it was installed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from academy.course import load_course

ROOT = Path(__file__).parents[1]

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(
        not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs git and a clone"
    ),
]


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_passes_the_first_module(route, home, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(sys.executable, "-m", "venv", "env", cwd=home)
    pip, academy = home / "env/bin/pip", home / "env/bin/academy"
    if route == "wheel":
        run(pip, "wheel", "--no-deps", ROOT, cwd=home)
        [package] = home.glob("*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
    shutil.copy(ROOT / "constraints.txt", home)
    run(pip, "install", "--constraint", "constraints.txt", package, cwd=home)

    run(academy, "list", "--json", "list.json", cwd=home)
    for exercise in json.loads((home / "list.json").read_text())["exercises"]:
        assert Path(exercise["stub"]).is_relative_to(home / "env")
    run(academy, "grade", "01", "--solutions", "--json", "grade.json", cwd=home)
    results = json.loads((home / "grade.json").read_text())["results"]
    expected = {exercise.name: "passed" for exercise in load_course().select(["01"])}
    assert {result["exercise"]: result["status"] for result in results} == expected
