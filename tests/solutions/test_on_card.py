"""What only a card can show."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.solutions.grading import COURSE

pytestmark = [pytest.mark.gpu, pytest.mark.full]
each_module = pytest.mark.parametrize("module", [module.number for module in COURSE.modules])
#: The bytes of the largest case for each tool. Racecheck is by far the slowest.
TOOLS = {"memcheck": 1 << 30, "synccheck": 1 << 30, "racecheck": 1 << 19}


@each_module
def test_no_solution_fails_on_the_card(cli, home, module):
    result = cli("grade", module, "--solutions", "--backend", "gpu", "--json", "out.json")
    assert result.exit_code == 0, result.output
    verdicts = json.loads((home / "out.json").read_text())["results"]
    assert all(v["status"] == "passed" or COURSE.exercise(v["exercise"]).needs for v in verdicts)


@each_module
@pytest.mark.parametrize("tool", TOOLS)
def test_compute_sanitizer_finds_nothing(module, tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    # One exercise makes cudaMalloc fail on purpose.
    command = ["compute-sanitizer", "--tool", tool, "--report-api-errors=no", "--error-exitcode=1"]
    command += [
        sys.executable,
        Path(__file__).with_name("call_on_card.py"),
        str(TOOLS[tool]),
        module,
    ]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    assert re.search(r"Made [1-9]\d* calls.*SUMMARY: 0 ", done.stdout, re.DOTALL), done.stdout
