"""CUDASTF's headers, which NVIDIA's wheels leave out, and the flags that build with them."""

import ctypes
import hashlib
import io
import os
import tarfile
import tempfile
import urllib.request
import zipfile
from http.client import HTTPException
from pathlib import Path

import psutil

from academy.errors import AcademyError
from academy.toolchain.builds import LANGUAGE_FLAGS, Target, gpu_target
from academy.toolchain.cache import cache_dir
from academy.toolchain.compiler import Compiler

VERSION = "3.2.0"
#: It holds headers alone, so it serves every processor.
PACKAGE_URL = f"https://conda.anaconda.org/conda-forge/linux-64/cccl-{VERSION}-hd4ab2ea_0.conda"
PACKAGE_SHA256 = "c78b0ba30cfb2e7187cba4bfdbaaab86368093bce7a4bd1820eeb03ce008444e"
_MOST_BYTES = 16 << 20
_HEADER = "cuda/experimental/stf.cuh"
#: The include folders of a clone, of conda-forge's package and of `cmake --install`.
_LAYOUTS = (
    ("cudax/include", "libcudacxx/include", "cub", "thrust"),
    ("include/cccl",),
    ("include",),
)
_OLDEST_CARD = 75


def cccl_home() -> Path:
    return Path(os.environ.get("CCCL_HOME") or _downloaded()).expanduser().resolve()


def cudastf_includes() -> list[Path]:
    """Empty where the headers are missing. They need the Thrust, CUB and libcu++ beside them."""
    home = cccl_home()
    for layout in _LAYOUTS:
        if (home / layout[0] / _HEADER).is_file():
            return [home / folder for folder in layout]
    return []


def download_cudastf() -> Path:
    """Where conda-forge's package is unpacked. It appears whole or not at all."""
    import zstandard

    home = _downloaded()
    if (home / "include/cccl" / _HEADER).is_file():
        return home
    with zipfile.ZipFile(io.BytesIO(_fetch())) as package:
        [payload] = [name for name in package.namelist() if name.startswith("pkg-")]
        stream = zstandard.ZstdDecompressor().stream_reader(package.read(payload))
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
        with tarfile.open(fileobj=stream, mode="r|") as files:
            # Debian 12's Python has no `filter` argument, and the checksum vouches for the names.
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(Path(scratch, "new"))
        if home.exists():
            home.replace(Path(scratch, "damaged"))
        Path(scratch, "new").replace(home)
    return home


def cudastf_target(arch: int | None, compiler: Compiler) -> Target:
    """A program for the card. Without one there is no libcuda to link, so an object file."""
    flags = [*gpu_target(arch or _OLDEST_CARD, program=True).flags]
    flags += [f"-I{folder}" for folder in cudastf_includes()]
    # CUDASTF uses cuBLAS's names wherever its header exists, but includes it only by way of
    # cuSOLVER's.
    if (compiler.system_folders[0] / "cublas_v2.h").exists():
        flags += ["-include", "cublas_v2.h"]
    if arch is None:
        return Target((*flags, "-c"), ".o")
    return Target((*flags, "-Xlinker", _driver_library()), "")


def cudastf_command(arch: int | None, compiler: Compiler) -> list[str]:
    """The same build as a command line, but for the source file."""
    flags = cudastf_target(arch, compiler).flags
    return [str(compiler.nvcc), *LANGUAGE_FLAGS, *flags, f"-L{compiler.root / 'lib'}"]


def _driver_library() -> str:
    """-lcuda needs a libcuda.so, which neither the wheels nor most containers have."""
    ctypes.CDLL("libcuda.so.1")
    return next(m.path for m in psutil.Process().memory_maps() if "/libcuda.so" in m.path)


def _downloaded() -> Path:
    return cache_dir() / f"cccl-{VERSION}"


def _fetch() -> bytes:
    instead = "Or clone https://github.com/NVIDIA/cccl and set CCCL_HOME to that folder."
    try:
        with urllib.request.urlopen(PACKAGE_URL, timeout=60) as reply:
            data: bytes = reply.read(_MOST_BYTES)
    except (OSError, HTTPException) as error:
        raise AcademyError(
            f"Cannot download {PACKAGE_URL}: {error}. Check the network. {instead}"
        ) from error
    if hashlib.sha256(data).hexdigest() != PACKAGE_SHA256:
        raise AcademyError(
            f"What came from {PACKAGE_URL} has the wrong checksum, and was not kept. "
            f"Try again. {instead}"
        )
    return data
