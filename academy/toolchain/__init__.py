"""Finding nvcc, building with it, and the build cache."""

from academy.toolchain.builds import (
    Build,
    CompileError,
    Target,
    build,
    gpu_target,
    hopper_target,
    include_line,
)
from academy.toolchain.cache import cache_dir
from academy.toolchain.compiler import Compiler, find_compiler, find_host_compiler
from academy.toolchain.generated import generated_source
from academy.toolchain.resources import Resources, ptx_modules, ptx_resources

__all__ = [
    "Build",
    "CompileError",
    "Compiler",
    "Resources",
    "Target",
    "build",
    "cache_dir",
    "find_compiler",
    "find_host_compiler",
    "generated_source",
    "gpu_target",
    "hopper_target",
    "include_line",
    "ptx_modules",
    "ptx_resources",
]
