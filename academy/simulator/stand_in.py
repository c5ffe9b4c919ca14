"""The object file that is linked into each build in place of the CUDA runtime.

It has every function of the real one, and each just hands its name and its arguments to Python.
All of them take integers and pointers, so one generous signature serves.
"""

import re
from pathlib import Path

from academy.errors import AcademyError
from academy.simulator import card
from academy.simulator.core_build import run_host_compiler
from academy.simulator.toolkit import real_runtime
from academy.toolchain import Target, cache, find_compiler, find_host_compiler
from academy.toolchain.builds import LIBRARY_FLAGS
from academy.toolchain.trouble import run_tool

MOST_ARGUMENTS = 10
_PARAMETERS = ", ".join(f"u64 a{i}" for i in range(MOST_ARGUMENTS))
_ARGUMENTS = ", ".join(f"a{i}" for i in range(MOST_ARGUMENTS))
_PROPERTIES = "".join(f"p->{field} = {value};" for field, _, value in card.PROPERTIES if field)

#: malloc, new and new[]; then free, realloc and the forms of delete.
_ALLOCATORS = ("malloc", "_Znwm", "_Znam")
_RELEASERS = ("free", "realloc", "_ZdlPv", "_ZdlPvm", "_ZdaPv", "_ZdaPvm")

_SOURCE = f"""
#include <driver_types.h>
#include <string.h>
typedef unsigned long long u64;
#define EXPORTED extern "C" __attribute__((visibility("default")))
EXPORTED __attribute__((weak)) u64 academy_runtime_call(const char*, const u64*);
#define FORWARD(name) \\
  extern "C" u64 name({_PARAMETERS}) {{ \\
    const u64 arguments[] = {{{_ARGUMENTS}}}; \\
    return academy_runtime_call(#name, arguments); \\
  }}
// The layout of this struct changes between releases, so the compiler fills it in.
#define DESCRIBE(call) \\
  extern "C" u64 call(cudaDeviceProp* p, u64 device) {{ \\
    if (p) {{ memset(p, 0, sizeof *p); strcpy(p->name, "{card.NAME}"); {_PROPERTIES} }} \\
    const u64 arguments[{MOST_ARGUMENTS}] = {{(u64)p, device}}; \\
    return academy_runtime_call(#call, arguments); \\
  }}
// The heap blocks of the program's own code are noted, to catch a copy that overruns one.
EXPORTED __attribute__((weak)) void academy_note_heap_block(void*, size_t);
#define ALLOCATOR(call) \\
  extern "C" void* __real_##call(size_t); \\
  extern "C" void* __wrap_##call(size_t size) {{ \\
    void* block = __real_##call(size); \\
    academy_note_heap_block(block, size); \\
    return block; \\
  }}
#define RELEASER(call) \\
  extern "C" void* __real_##call(void*, size_t); \\
  extern "C" void* __wrap_##call(void* block, size_t size) {{ \\
    academy_note_heap_block(block, 0); \\
    return __real_##call(block, size); \\
  }}
{" ".join([*map("ALLOCATOR({})".format, _ALLOCATORS), *map("RELEASER({})".format, _RELEASERS)])}
#ifdef PROGRAM
__attribute__((visibility("hidden"))) int user_main(int, char**, char**) __asm__("main");
extern "C" char** environ;
EXPORTED int academy_main(int count, char** words) {{ return user_main(count, words, environ); }}
#endif
"""


def simulator_target(*, debug: bool = False, program: bool = False) -> Target:
    """A shared library that holds readable PTX for an A100, with line numbers on both sides."""
    flags = (
        *("-arch=compute_80", "-code=compute_80", "--no-compress", "-cudart", "none"),
        *(*LIBRARY_FLAGS, "-Xcompiler", "-g1", "-G" if debug else "-lineinfo"),
        *("-Xlinker", ",".join(f"--wrap={name}" for name in (*_ALLOCATORS, *_RELEASERS))),
    )
    return Target((*flags, str(_object_file(program=program))), ".so")


def _object_file(*, program: bool) -> Path:
    compiler = find_compiler()

    def make(scratch: Path) -> Path:
        status, symbols = run_tool("nm", "-D", "--defined-only", real_runtime())
        if status != 0:
            raise AcademyError(f"Cannot list the CUDA runtime's functions: {symbols}")
        functions = (
            f"{'DESCRIBE' if name.startswith('cudaGetDeviceProperties') else 'FORWARD'}({name})"
            for name in sorted(set(re.findall(r" T (_*cuda\w+)", symbols)))
        )
        (scratch / "stand_in.cpp").write_text("\n".join([_SOURCE, *functions]))
        flags = ["-c", "-fPIC", "-fvisibility=hidden", *["-DPROGRAM"] * program]
        flags += ["-I", str(compiler.system_folders[0])]
        run_host_compiler(*flags, scratch / "stand_in.cpp", "-o", scratch / "stand_in.o")
        return scratch / "stand_in.o"

    key = cache.digest(_SOURCE, program, compiler, find_host_compiler())
    return cache.cached(f"runtime-{key}.o", make)
