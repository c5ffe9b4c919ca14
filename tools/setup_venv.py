"""Makes .venv and installs what one `make` target needs. Uses only the standard library.

Arguments are extras of pyproject.toml. `gpu` means the CuPy that suits the card, if there is one.
"""

import csv
import ctypes
import fcntl
import hashlib
import importlib.util
import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
# Written only after pip has succeeded, so that an interrupted install is taken up again.
STAMP = VENV / "academy-setup.json"

CUPY_PACKAGES = {"gpu": "cupy_cuda13x", "gpu-cuda12": "cupy_cuda12x"}
INSTALL_GXX = {
    "apt": "sudo apt install g++",
    "dnf": "sudo dnf install gcc-c++",
    "zypper": "sudo zypper install gcc-c++",
    "pacman": "sudo pacman -S gcc",
}


class SetupError(Exception):
    """Set-up cannot go on. The message gives the fix."""


def require_gxx() -> None:
    if not shutil.which("g++"):
        fixes = (fix for manager, fix in INSTALL_GXX.items() if shutil.which(manager))
        fix = next(fixes, "Install it with your system's package manager.")
        raise SetupError(f"g++ is missing; nvcc and the simulator need it.\n  {fix}")


def require_venv_module() -> None:
    if importlib.util.find_spec("ensurepip") is None:
        package = f"python3.{sys.version_info.minor}-venv"
        raise SetupError(f"Python's venv module is missing.\n  sudo apt install {package}")


def driver_version() -> int:
    """The newest CUDA that the driver runs, as in 13000; 0 without one. This wakes no card."""
    version = ctypes.c_int(0)
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return 0
    return version.value


def card_arch() -> int:
    """The first card's compute capability, as in 86; 0 without a card."""
    cuda = ctypes.CDLL("libcuda.so.1")
    major, minor = ctypes.c_int(0), ctypes.c_int(0)
    if cuda.cuInit(0) == 0:
        cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0)
    return major.value * 10 + minor.value


def cupy_extra(driver: int, arch: int) -> str | None:
    """None where the grader could not use the card. Driver 580 is the first to report 13000."""
    if driver < 12000 or arch < 75:
        return None
    return "gpu" if driver >= 13000 else "gpu-cuda12"


def constraints(pins: str, glibc: str) -> str:
    """The pins, except that glibc 2.42 declares functions that clash with nvcc 13.0's headers."""
    if tuple(int(part) for part in glibc.split(".")[:2] if part) < (2, 42):
        return pins
    kept = [pin for pin in pins.splitlines() if not pin.startswith(("cuda-toolkit", "nvidia-"))]
    return "\n".join([*kept, "cuda-toolkit==13.2.*\n"])


def read_stamp() -> dict[str, Any]:
    try:
        return dict(json.loads(STAMP.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def venv_runs(*arguments: str) -> bool:
    return (
        PYTHON.exists()
        and not subprocess.run([PYTHON, *arguments], capture_output=True, check=False).returncode
    )


def forget_broken_packages(site_packages: Path) -> None:
    """Drop the metadata of whatever pip was killed in the middle of, so that it installs it again.

    pip takes the metadata's word that a package is there. It writes INSTALLER after the files.
    """
    for metadata in site_packages.glob("*.dist-info"):
        record = metadata / "RECORD"
        if record.exists() and (metadata / "INSTALLER").exists():
            rows = csv.reader(record.read_text(encoding="utf-8").splitlines())
            files = (row[0] for row in rows if row and not row[0].endswith(".pyc"))
            if all((site_packages / file).exists() for file in files):
                continue
        shutil.rmtree(metadata)


def prepare_venv(*, moved: bool) -> None:
    """Leave a .venv whose Python and pip work. Its scripts hold its path, so it cannot move."""
    for site_packages in VENV.glob("lib/*/site-packages"):
        forget_broken_packages(site_packages)
    usable = not moved and venv_runs("-c", "import sys; sys.exit(sys.version_info < (3, 11))")
    if usable and any(VENV.glob("lib/*/site-packages/pip-*.dist-info")):
        return
    require_venv_module()
    say("Making .venv")
    # Resolved, because .venv's link to its Python may be about to go.
    python = (PYTHON if usable else Path(sys.executable)).resolve()
    clear = [] if usable else ["--clear"]
    if subprocess.run([python, "-m", "venv", *clear, VENV], check=False).returncode:
        raise SetupError(f"Could not make {VENV}; see the message above.")


def pip(*arguments: str | Path) -> None:
    command = [PYTHON, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=False).returncode:
        raise SetupError(
            "pip failed; see its message above. Check the network and the free disk space, then "
            "run the same command again. To start afresh, delete .venv."
        )


def install(extras: set[str], pins: str) -> None:
    # Two CuPys write into the same folder, and break each other.
    wanted = {CUPY_PACKAGES[extra] for extra in extras & CUPY_PACKAGES.keys()}
    found = VENV.glob("lib/*/site-packages/cupy*.dist-info")
    present = {path.name.partition("-")[0] for path in found}
    if wanted and present - wanted:
        pip("uninstall", "--yes", *sorted(present))
    target = f".[{','.join(sorted(extras))}]" if extras else "."
    say(f"Installing {target if extras else 'the grader and nvcc'} into .venv; this happens once")
    (VENV / "constraints.txt").write_text(pins, encoding="utf-8")
    pip("install", "--constraint", ".venv/constraints.txt", "--editable", target)


def set_up(extras: set[str]) -> None:
    if extras != {"lint"}:
        require_gxx()
    pins = constraints((ROOT / "constraints.txt").read_text("utf-8"), platform.libc_ver()[1])
    driver = driver_version()
    inputs = (ROOT / "pyproject.toml").read_bytes() + f"{pins}{driver}{ROOT}".encode()
    fingerprint = hashlib.sha256(inputs).hexdigest()
    stamp = read_stamp()
    current = stamp.get("fingerprint") == fingerprint and venv_runs("-I", "-c", "import academy")
    have = set(stamp["extras"]) if current else set()

    if "gpu" in extras:
        extras = extras - {"gpu"}
        if driver and not have & CUPY_PACKAGES.keys():
            extra = cupy_extra(driver, card_arch())
            extras |= {extra} if extra else set()
    if current and extras <= have:
        return

    place = str(VENV.resolve())
    prepare_venv(moved=stamp.get("place", place) != place)
    STAMP.unlink(missing_ok=True)
    install(extras | have, pins)
    stamp = {"place": place, "fingerprint": fingerprint, "extras": sorted(extras | have)}
    STAMP.write_text(json.dumps(stamp), encoding="utf-8")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def main() -> int:
    try:
        (ROOT / "build").mkdir(exist_ok=True)
        # `make lab` in one terminal and `make grade` in another must not run pip at once.
        with (ROOT / "build" / "setup.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                say("Waiting for another `make` to finish installing...")
                fcntl.flock(lock, fcntl.LOCK_EX)
            set_up(set(sys.argv[1:]))
            # pip leaves an editable package uncompiled. Where Python may not write bytecode, as in
            # many containers, every worker would compile it again.
            venv_runs("-m", "compileall", "-q", str(ROOT / "academy"))
    except (SetupError, OSError) as error:
        say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        say("Interrupted. Run the same command again to finish.")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
