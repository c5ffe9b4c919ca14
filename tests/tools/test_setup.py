"""What `make` decides before it runs a command. pip itself is replaced by a list of its calls."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tools import setup_venv

ROOT = Path(__file__).parents[2]


@pytest.fixture
def pip_calls(tmp_path, monkeypatch):
    calls = []
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv/lib/python3/site-packages").mkdir(parents=True)
    replacements = {
        "ROOT": tmp_path,
        "VENV": tmp_path / ".venv",
        "STAMP": tmp_path / ".venv/stamp.json",
        "pip": lambda *arguments: calls.append((arguments[0], arguments[-1])),
        "prepare_venv": lambda moved: None,
        "require_gxx": lambda: None,
        "venv_runs": lambda *arguments: True,
        "driver_version": lambda: 0,
        "card_arch": lambda: 86,
    }
    for name, value in replacements.items():
        monkeypatch.setattr(setup_venv, name, value)
    return calls


def test_pip_runs_only_when_something_is_new(pip_calls, tmp_path):
    for extras in ({"gpu"}, {"gpu"}, {"gpu", "lab"}, {"lint"}, {"lab"}):
        setup_venv.set_up(extras)
    (tmp_path / "constraints.txt").write_text("numpy==2.0")
    setup_venv.set_up({"gpu"})
    assert [target for _, target in pip_calls] == [".", ".[lab]", ".[lab,lint]", "."]


def test_an_interrupted_install_is_taken_up_again(pip_calls, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    setup_venv.set_up(set())
    with monkeypatch.context() as patch:
        patch.setattr(setup_venv, "pip", interrupt)
        with pytest.raises(KeyboardInterrupt):
            setup_venv.set_up({"lab"})
    setup_venv.set_up(set())
    assert pip_calls == [("install", "."), ("install", ".")]


def test_a_new_driver_swaps_cupy_instead_of_adding_a_second(pip_calls, tmp_path, monkeypatch):
    monkeypatch.setattr(setup_venv, "driver_version", lambda: 12040)
    setup_venv.set_up({"gpu"})
    setup_venv.set_up({"gpu"})
    (tmp_path / ".venv/lib/python3/site-packages/cupy_cuda12x-14.0.dist-info").mkdir()
    monkeypatch.setattr(setup_venv, "driver_version", lambda: 13000)
    setup_venv.set_up({"gpu"})
    assert pip_calls == [
        ("install", ".[gpu-cuda12]"),
        ("uninstall", "cupy_cuda12x"),
        ("install", ".[gpu]"),
    ]


@pytest.mark.parametrize(
    ("driver", "arch", "extra"),
    [(13000, 75, "gpu"), (12090, 89, "gpu-cuda12"), (13000, 70, None), (11080, 86, None)],
)
def test_cupy_suits_the_driver_and_the_card(driver, arch, extra):
    assert setup_venv.cupy_extra(driver, arch) == extra


def test_a_new_glibc_gets_a_newer_nvcc():
    pins = "cuda-toolkit==13.0.3\nnumpy==2.4\nnvidia-cuda-nvcc==13.0.88\n"
    assert setup_venv.constraints(pins, "2.9") == setup_venv.constraints(pins, "") == pins
    assert setup_venv.constraints(pins, "2.42") == "numpy==2.4\ncuda-toolkit==13.2.*\n"


def test_half_installed_packages_are_forgotten(tmp_path):
    for name in ("whole", "unfinished", "gutted"):
        metadata = tmp_path / f"{name}.dist-info"
        metadata.mkdir()
        (metadata / "RECORD").write_text(f"{name}.py,,\n__pycache__/{name}.pyc,,\n")
        (metadata / "INSTALLER").touch()
        (tmp_path / f"{name}.py").touch()
    (tmp_path / "unfinished.dist-info/INSTALLER").unlink()
    (tmp_path / "gutted.py").unlink()
    setup_venv.forget_broken_packages(tmp_path)
    assert [path.stem for path in tmp_path.glob("*.dist-info")] == ["whole"]


def test_a_missing_venv_module_gets_its_package_named(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(setup_venv.SetupError, match=r"apt install python3\.\d+-venv"):
        setup_venv.require_venv_module()


@pytest.mark.parametrize(
    ("programs", "expected"),
    [
        ({"uname": "echo Darwin"}, ".devcontainer/devcontainer.json"),
        ({"python3": "exit 1"}, "sudo apt install python3 python3-venv"),
        ({"python3": f'exec "{sys.executable}" "$@"', "dnf": ""}, "sudo dnf install gcc-c++"),
    ],
    ids=["macOS", "old Python", "no g++"],
)
def test_a_machine_that_lacks_something_gets_the_fix(tmp_path, programs, expected):
    clone, path = tmp_path / "my clone", tmp_path / "bin"
    shutil.copytree(ROOT / "tools", clone / "tools")
    path.mkdir()
    for name in ("cat", "dirname"):
        (path / name).symlink_to(shutil.which(name))
    for name, body in {"uname": "echo Linux", **programs}.items():
        (path / name).write_text(f"#!/bin/sh\n{body}\n")
        (path / name).chmod(0o755)
    command = ["/bin/sh", clone / "tools/setup.sh", "gpu"]
    result = subprocess.run(command, env={"PATH": path}, capture_output=True, check=False)
    assert result.returncode == 2
    assert expected in result.stderr.decode()


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ([], ["grade"]),
        (["EXERCISE=grid-2d", "SOLUTIONS=0"], ["grade", "grid-2d"]),
        (["MODULE=01", "SOLUTIONS=1"], ["grade", "01", "--solutions"]),
    ],
)
def test_make_passes_its_variables_to_the_grader(variables, expected):
    command = [shutil.which("make"), "--dry-run", *variables]
    output = subprocess.check_output(command, cwd=ROOT, env={}, text=True)
    assert output.partition("-m academy")[2].split() == expected
