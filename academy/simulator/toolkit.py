"""What the real runtime calls things, read from the installed toolkit."""

import ctypes
import re
from functools import cache
from pathlib import Path

from academy.toolchain import find_compiler


@cache
def enumerators() -> dict[str, int]:
    """Such as `cudaErrorInvalidValue` and `cudaDevAttrWarpSize`."""
    header = find_compiler().find("include/driver_types.h").read_text("latin-1")
    found = re.findall(r"^[\s,]*(cuda\w+)\s*=\s*(\d+|0x\w+)\b", header, re.MULTILINE)
    return {name: int(value, 0) for name, value in found}


def real_runtime() -> Path:
    return find_compiler().find("lib*/libcudart.so.1?")


@cache
def error_text(function: str, code: int) -> int:
    """The address of the real runtime's own words, which it gives without a driver."""
    describe = ctypes.CDLL(str(real_runtime()))[function]
    describe.restype = ctypes.c_void_p
    return int(describe(code))
