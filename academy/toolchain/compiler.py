"""Finding nvcc, and the g++ that it needs."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cuda.pathfinder import find_nvidia_binary_utility

from academy.errors import AcademyError

WHEELS = "cuda-toolkit[nvcc,cudart,cccl]==13.0.*"


@dataclass(frozen=True)
class Compiler:
    """One CUDA toolkit: NVIDIA's wheels, a system installation or a conda environment."""

    nvcc: Path
    version: tuple[int, ...]

    @property
    def root(self) -> Path:
        return self.nvcc.parent.parent

    def find(self, pattern: str) -> Path:
        """A file of the toolkit, such as `include/driver_types.h`."""
        for found in (*self.root.glob(f"targets/*/{pattern}"), *self.root.glob(pattern)):
            return found.resolve()
        raise AcademyError(
            f"The CUDA toolkit in {self.root} has no {pattern}. "
            f"Install a complete one: pip install '{WHEELS}'"
        )

    @property
    def system_folders(self) -> tuple[Path, ...]:
        """Where headers live that change only with the compilers themselves."""
        include = self.find("include/driver_types.h").parent
        return (include, Path("/usr/include"), Path("/usr/lib"))


@dataclass(frozen=True)
class HostCompiler:
    path: Path
    version: str


@cache
def find_compiler(cuda_major: int | None = None) -> Compiler:
    """NVIDIA's wheel if it is installed, else the machine's own nvcc."""
    for nvcc in _candidates():
        version = re.search(r"V(\d+)\.(\d+)\.(\d+)", _version_text(nvcc))
        if version and cuda_major in (None, int(version[1])):
            return Compiler(nvcc.resolve(), tuple(map(int, version.groups())))
    if cuda_major == 12:
        raise AcademyError(
            "This driver needs a CUDA 12 nvcc, and there is none on PATH. Update the driver to "
            "580 or newer, or install one: conda install -c conda-forge cuda-nvcc=12"
        )
    raise AcademyError(f"The CUDA compiler nvcc was not found. Install it: pip install '{WHEELS}'")


@cache
def find_host_compiler() -> HostCompiler:
    found = shutil.which("g++")
    if found is None:
        raise AcademyError(
            "The C++ compiler g++ was not found, and nvcc needs it. Install it: "
            "sudo apt install g++ (Debian, Ubuntu) or sudo dnf install gcc-c++ (Fedora)"
        )
    return HostCompiler(Path(found), _version_text(Path(found)).partition("\n")[0])


def _candidates() -> Iterator[Path]:
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    for found in (
        find_nvidia_binary_utility("nvcc"),
        shutil.which("nvcc"),
        shutil.which("nvcc", path=f"{home}/bin"),
    ):
        if found:
            yield Path(found)


def _version_text(program: Path) -> str:
    return subprocess.run(
        [program, "--version"], capture_output=True, text=True, check=False
    ).stdout
