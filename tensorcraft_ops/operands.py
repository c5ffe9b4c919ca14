"""From a caller's arrays to a kernel's arguments, and back to the caller's kind of array."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from academy.arrays import Buffer
from academy.backends import choose_backend
from tensorcraft_ops.frameworks import NUMPY, Framework, framework_of
from tensorcraft_ops.native import Library, Pointer

_KERNEL_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}
_REAL_TYPES = (*_KERNEL_TYPES, "float64", "int", "uint", "bool")
#: About a minute's work for the simulator.
_MOST_SIMULATED_ELEMENTS, _MOST_SIMULATED_FLOPS = 2**25, 2**30


class Operands:
    """The arrays of one call, by parameter name, in the order in which the kernel takes them."""

    def __init__(self, backend: str | None, **given: Any) -> None:
        self._backend = choose_backend(backend).name
        self._framework = _one_framework(given)
        self._arrays = {name: self._framework.adopt(name, a) for name, a in given.items()}
        self.names = list(given)

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self._arrays[name].shape)

    def run(
        self, header: str, function: str, shape: tuple[int, ...], *scalars: float, flops: int = 0
    ) -> Any:
        """Call `function(arrays..., output, scalars...)` in the operands' common float type."""
        framework, result_type = self._framework, self._result_type()
        self._refuse_if_too_large(shape, flops)
        dtype = "float32" if result_type == "float64" else result_type
        arrays = [framework.convert(name, array, dtype) for name, array in self._arrays.items()]
        library = _library(header, f"{function}<{_KERNEL_TYPES[dtype]}>", self._backend)
        output = self._call(library, arrays, shape, scalars)
        return framework.convert("the result", output, result_type)

    def move(self, header: str, function: str, shape: tuple[int, ...], *scalars: float) -> Any:
        """As `run`, for a kernel that only moves the elements of one array."""
        ((name, array),) = self._arrays.items()
        self._result_type()
        self._refuse_if_too_large(shape, flops=0)
        array = self._framework.convert(name, array, self._framework.dtype(array))
        library = _library(header, f"{function}<std::uint{8 * array.itemsize}_t>", self._backend)
        return self._call(library, [array], shape, scalars)

    def _result_type(self) -> str:
        """As NumPy promotes: integers give float64, and two different narrow floats float32."""
        types = {name: self._framework.dtype(array) for name, array in self._arrays.items()}
        for name, dtype in types.items():
            if not dtype.startswith(_REAL_TYPES):
                raise TypeError(
                    f"`{name}` holds {dtype}, but must hold real numbers of at most 64 bits."
                )
        if not set(types.values()) <= _KERNEL_TYPES.keys():
            return "float64"
        return types[self.names[0]] if len(set(types.values())) == 1 else "float32"

    def _refuse_if_too_large(self, output: tuple[int, ...], flops: int) -> None:
        elements = max(math.prod(shape) for shape in (output, *map(self.shape, self.names)))
        too_large = elements > _MOST_SIMULATED_ELEMENTS or flops > _MOST_SIMULATED_FLOPS
        if too_large and self._backend == "sim":
            raise ValueError(
                f"Without a GPU, a call is limited to arrays of {_MOST_SIMULATED_ELEMENTS:,} "
                f"elements and to {_MOST_SIMULATED_FLOPS:,} FLOPs. Try smaller arrays."
            )

    def _call(
        self,
        library: Library,
        arrays: Sequence[Any],
        shape: tuple[int, ...],
        scalars: Sequence[float],
    ) -> Any:
        framework = self._framework
        if 0 in shape or any(0 in array.shape for array in arrays):
            # An output that is not empty is then a sum of no terms.
            return framework.allocate(shape, arrays[0], zeros=True)
        if library.card and framework.on_card(arrays[0]):
            output = framework.allocate(shape, arrays[0])
            with framework.stream(output) as stream:
                pointers = [Pointer(framework.address(array)) for array in (*arrays, output)]
                library.launch(_FUNCTION, *pointers, *scalars, stream=stream)
            return output
        on_host = [framework.to_numpy(array) for array in arrays]
        output = NUMPY.allocate(shape, on_host[0])
        library.call(_FUNCTION, *on_host, Buffer(output, "out"), *scalars)
        return framework.from_numpy(output, arrays[0])


_FUNCTION = "The kernel's launcher"


@functools.cache
def _library(header: str, function: str, backend: str) -> Library:
    return Library([f"tensorcraft/kernels/{header}"], {_FUNCTION: function}, backend=backend)


def _one_framework(given: dict[str, Any]) -> Framework:
    (first, framework), *others = ((name, framework_of(a)) for name, a in given.items())
    for name, other in others:
        places = framework.place(given[first]), other.place(given[name])
        if places[0] != places[1]:
            raise TypeError(f"`{first}` is {places[0]} and `{name}` {places[1]}. Use one kind.")
    return framework
