import os
import re
import shutil
import subprocess
import sys

import pytest

from academy.errors import AcademyError
from academy.toolchain import compiler


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def nvcc(folder, version):
    return script(folder / version / "nvcc", f"echo 'Cuda compilation tools, V{version}'")


def shell(line, home, **variables):
    """What a line prints, in which `academy` is the command."""
    done = subprocess.run(
        ["sh", "-c", f'academy() {{ "{sys.executable}" -m academy "$@"; }}; {line}'],
        cwd=home,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    return done.returncode, " ".join(done.stdout.split())


def test_an_nvcc_that_is_too_old_is_passed_over_or_named(monkeypatch, tmp_path):
    found = [nvcc(tmp_path, "13.0.88"), nvcc(tmp_path, "12.3.107")]
    monkeypatch.setattr(compiler, "_candidates", lambda: found)
    with pytest.raises(AcademyError, match=r"12\.4 or newer.*too old: it is from CUDA 12\.3"):
        compiler.find_compiler.__wrapped__(12)
    found.append(nvcc(tmp_path, "12.4.99"))
    assert compiler.find_compiler.__wrapped__(12).version == (12, 4, 99)


@pytest.mark.parametrize("command", ["doctor", "grade first-kernel --solutions --backend sim"])
def test_commands_refuse_an_nvcc_that_is_too_old(command, home):
    status, text = shell(f"academy {command}", home, ACADEMY_NVCC=str(nvcc(home, "12.3.107")))
    assert status == 2
    assert "too old: it is from CUDA 12.3. Change ACADEMY_NVCC" in text


@pytest.mark.slow
def test_the_remedy_for_a_gcc_that_is_too_new_works(home):
    limits = compiler.find_compiler().find("include/crt/host_config.h").read_text("latin-1")
    newest = int(re.search(r"gcc versions later than (\d+)", limits)[1])
    real, system = shutil.which("g++"), home / "system"
    for name in ("gcc", "g++"):
        script(system / name, f'exec "{real}" -U__GNUC__ -D__GNUC__={newest + 1} "$@"')
    (system / f"g++-{newest}").symlink_to(real)
    machine = {"PATH": f"{system}:{os.environ['PATH']}", "HOME": str(home)}
    machine["XDG_CACHE_HOME"] = str(home.parent / "cache")

    status, text = shell("academy doctor", home, **machine)
    assert status == 2
    assert f"takes GCC {newest} at most" in text
    status, text = shell(f"{re.search('`(.*)`', text)[1]} && academy doctor", home, **machine)
    assert status == 0, text
