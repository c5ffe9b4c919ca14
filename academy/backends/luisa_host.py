"""The process in which a user's Luisa code runs. Arrays come and go as files in FOLDER.

luisa_host FOLDER FILE          runs FILE, and keeps its NumPy arrays in arrays.npz
luisa_host FOLDER FILE KERNEL   compiles KERNEL, lists its Callables in `compiled`, and turns
                                the arguments in each N.npz into N-after.npz
"""

import io
import itertools
import sys
import traceback
from contextlib import redirect_stderr
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import luisa
import numpy as np
from luisa.func import CompileError
from luisa.types import dtype_of

#: How Luisa marks what a function was compiled as.
_KERNEL, _CALLABLE = 0, 1


def _load(source: Path) -> ModuleType:
    module = sys.modules["answer"] = ModuleType("answer")
    module.__file__ = str(source)
    SourceFileLoader("answer", str(source)).exec_module(module)
    return module


def _count_lines_from_the_decorator() -> None:
    """Luisa's errors name the line above the right one on Python 3.11 and later."""
    construct = luisa.func.__init__

    def corrected(self: Any, function: Any) -> None:
        construct(self, function)
        self.filename = function.__code__.co_filename
        self.lineno = function.__code__.co_firstlineno + 1

    luisa.func.__init__ = corrected


def _image(pixels: Any) -> Any:
    height, width, channels = pixels.shape
    image = luisa.Image2D(width, height, channels, float)
    image.copy_from(pixels, sync=True)
    return image


def _run_cases(module: ModuleType, name: str, folder: Path) -> None:
    kernel = getattr(module, name, None)
    if not isinstance(kernel, luisa.func):
        print(f"The file defines no `{name}` that is marked with `@func`.")
        sys.exit(1)
    for number in itertools.count():
        if not (folder / f"{number}.npz").exists():
            return
        arrays = np.load(folder / f"{number}.npz")
        images = {key: _image(array) for key, array in arrays.items() if array.ndim}
        arguments = [images[key] if key in images else arrays[key].item() for key in arrays]
        if number == 0:
            # Luisa prints the error and its line, and then a traceback of its own insides.
            with redirect_stderr(io.StringIO()):
                kernel.get_compiled(_KERNEL, False, tuple(map(dtype_of, arguments)))
            (folder / "compiled").write_text(" ".join(_callables(module)), encoding="utf-8")
        first = next(iter(images.values()))
        kernel(*arguments, dispatch_size=(first.width, first.height))
        np.savez(folder / f"{number}-after.npz", **{k: v.numpy() for k, v in images.items()})


def _callables(module: ModuleType) -> list[str]:
    return [
        name
        for name, value in vars(module).items()
        if isinstance(value, luisa.func) and any(k[0] == _CALLABLE for k in value.compiled_results)
    ]


def main() -> None:
    folder, source = map(Path, sys.argv[1:3])
    luisa.log_level_error()
    luisa.init("cpu")
    _count_lines_from_the_decorator()
    try:
        module = _load(source)
        if kernel := sys.argv[3:]:
            _run_cases(module, kernel[0], folder)
        else:
            kept: dict[str, Any] = {
                name: value
                for name, value in vars(module).items()
                if isinstance(value, np.ndarray) and not value.dtype.hasobject
            }
            np.savez(folder / "arrays.npz", **kept)
    except CompileError:
        sys.exit(1)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = traceback.format_list([frame for frame in frames if frame.filename == str(source)])
        print(*own, *traceback.format_exception_only(error), sep="", end="")
        sys.exit(1)


if __name__ == "__main__":
    main()
