"""Launches kernels by named arguments, which are checked against the declaration in the CUDA source."""

import ctypes
import operator
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.code_cache import machine_code
from featmatch_ros.runtime.driver.compiler import Program
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import DeviceArray

Argument = DeviceArray | int | float

# The C++ types that a kernel may take by value, and those that it may point to beside mirrored structs.
SCALARS = {"int": ctypes.c_int, "float": ctypes.c_float}
ELEMENTS = {"u8": "uint8", "int": "int32", "u64": "uint64", "f16": "float16", "float": "float32"}

_DECLARATION = re.compile(r'extern "C" __global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(([^)]*)\)')
_PARAMETER = re.compile(r"\s*(?:const )?(\w+)(\*?) (?:__restrict__ )?(\w+)\s*")


class Parameter(NamedTuple):
    """One parameter of a kernel. `element` is the type that it points to, if it is a pointer."""

    name: str
    ctype: type
    element: np.dtype | None = None


class Signature:
    """A kernel's parameters, in order."""

    def __init__(self, kernel: str, parameters: list[Parameter]) -> None:
        self.kernel = kernel
        self.parameters = parameters
        self.ctypes = tuple(parameter.ctype for parameter in parameters)
        self._names = {parameter.name for parameter in parameters}

    def values(self, arguments: Mapping[str, Argument]) -> tuple[int | float, ...]:
        """The arguments in order, as the driver takes them. A wrong name or type is a TypeError."""
        if arguments.keys() != self._names:
            wrong = ", ".join(sorted(arguments.keys() ^ self._names))
            raise TypeError(f"kernel {self.kernel}: missing or unknown arguments: {wrong}")
        values: list[int | float] = []
        for name, ctype, element in self.parameters:
            argument = arguments[name]
            if element is not None:
                if not isinstance(argument, DeviceArray) or argument.dtype != element:
                    raise TypeError(f"kernel {self.kernel}: {name} points to {element}, not {argument}")
                values.append(argument.address)
            elif isinstance(argument, DeviceArray) or (ctype is ctypes.c_int and isinstance(argument, float)):
                raise TypeError(f"kernel {self.kernel}: {name} is a {ctype.__name__}, not {argument}")
            elif ctype is ctypes.c_int:
                values.append(operator.index(argument))  # type: ignore[arg-type]
            else:
                values.append(float(argument))
        return tuple(values)


def _parameter(declaration: str, program: Program) -> Parameter:
    if parsed := _PARAMETER.fullmatch(declaration):
        kind, is_pointer, name = parsed.groups()
        if not is_pointer and kind in SCALARS:
            return Parameter(name, SCALARS[kind])
        if is_pointer and kind in ELEMENTS:
            return Parameter(name, ctypes.c_longlong, np.dtype(ELEMENTS[kind]))
        if is_pointer and kind in program.structs:
            return Parameter(name, ctypes.c_longlong, program.structs[kind])
    raise TypeError(f"Python cannot pass the kernel parameter `{declaration.strip()}`")


def signatures(program: Program) -> dict[str, Signature]:
    """Of every `extern "C" __global__` function in the program, by name."""
    return {
        kernel: Signature(kernel, [_parameter(part, program) for part in parameters.split(",")])
        for text in program.files.values()
        for kernel, parameters in _DECLARATION.findall(text)
    }


class Kernel:
    """A loaded kernel. `kernel(grid, threads, name=value, ...)` queues it on the device's stream."""

    def __init__(self, device: Device, module: object, signature: Signature) -> None:
        self._stream = device.stream
        self._function = cuda.call("cuModuleGetFunction", module, signature.kernel.encode())
        self._signature = signature
        self._shared_limit = 0

    def __call__(
        self, grid: tuple[int, int], threads: int, shared_bytes: int = 0, /, **arguments: Argument
    ) -> None:
        """`grid` is in blocks, along x and y. `shared_bytes` sizes each block's `extern __shared__` array."""
        if shared_bytes > self._shared_limit:
            limit = cuda.driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            cuda.call("cuFuncSetAttribute", self._function, limit, shared_bytes)
            self._shared_limit = shared_bytes
        packed = self._signature.values(arguments), self._signature.ctypes
        cuda.call(
            "cuLaunchKernel", self._function, *grid, 1, threads, 1, 1, shared_bytes, self._stream, packed, 0
        )


Kernels = Mapping[str, Kernel]


def load_kernels(device: Device, program: Program) -> Kernels:
    """Compile a program for this device and load it, for as long as the device is open."""
    code = machine_code(program, device.capability)
    module = device.arena.own(cuda.call("cuModuleLoadData", code), "cuModuleUnload")
    return {name: Kernel(device, module, signature) for name, signature in signatures(program).items()}


def blocks(work: int, per_block: int) -> int:
    """How many blocks cover `work` items."""
    return -(-work // per_block)
