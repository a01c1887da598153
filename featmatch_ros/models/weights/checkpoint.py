"""Reads .pth and .safetensors files into NumPy, without PyTorch and without running their code."""

import io
import math
import pickle
import pickletools
import struct
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from featmatch_ros.errors import InputError
from featmatch_ros.files import read_bytes
from featmatch_ros.models.graph.builder import Weights

MAX_BYTES = 1 << 30
STORAGE_TYPES = {
    "HalfStorage": "<f2",
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "IntStorage": "<i4",
    "LongStorage": "<i8",
}
Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class _View:
    """A tensor as the pickle describes it: a window onto a storage."""

    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def array(self, flat: np.ndarray) -> np.ndarray:
        """The tensor itself, given its storage."""
        numbers = (self.offset, *self.shape, *self.strides)
        last = sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        if min(numbers) < 0 or self.offset + last >= flat.size or math.prod(self.shape) > flat.size:
            raise ValueError("a tensor reaches outside its storage")
        strides = [step * flat.itemsize for step in self.strides]
        return np.lib.stride_tricks.as_strided(flat[self.offset :], self.shape, strides)


class _Unpickler(pickle.Unpickler):
    """Knows only the names that a state dict needs, and answers each with a harmless stand-in."""

    def __init__(self, stream: io.BytesIO, dtypes: dict[str, str]) -> None:
        super().__init__(stream)
        self._dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda key, offset, shape, strides, *_: _View(key, offset, shape, strides)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name in STORAGE_TYPES:
            return STORAGE_TYPES[name]
        raise ValueError(f"it asks for {module}.{name}, and only tensors are loaded")

    def persistent_load(self, pid: Any) -> str:
        _, dtype, key, *_ = pid
        if dtype not in STORAGE_TYPES.values():
            raise ValueError("a storage has an unknown type")
        self._dtypes[key] = dtype
        return str(key)


def _unpickle(stream: io.BytesIO, dtypes: dict[str, str]) -> Any:
    # The unpickler allocates whatever a length or a memo index claims, so look at them first.
    start = stream.tell()
    for count, (code, argument, _) in enumerate(pickletools.genops(stream)):
        if code.name.endswith("PUT") and int(argument or 0) > count + 1:
            raise ValueError("its pickle is malformed")
    end = stream.tell()
    return _Unpickler(io.BytesIO(stream.getbuffer()[start:end]), dtypes).load()


def _read_zip(data: bytes) -> tuple[Any, Weights]:
    """PyTorch since 1.6: an archive of one pickle, and a file per storage."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    dtypes: dict[str, str] = {}
    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than {MAX_BYTES} bytes")
    root = archive.namelist()[0].split("/")[0]
    state = _unpickle(io.BytesIO(archive.read(f"{root}/data.pkl")), dtypes)
    return state, {k: np.frombuffer(archive.read(f"{root}/data/{k}"), t) for k, t in dtypes.items()}


def _read_legacy(data: bytes) -> tuple[Any, Weights]:
    """PyTorch before 1.6: five pickles, then each storage behind its length."""
    stream = io.BytesIO(data)
    dtypes: dict[str, str] = {}
    storages = {}
    *_, state, keys = [_unpickle(stream, dtypes) for _ in range(5)]
    position = stream.tell()
    for key in keys:
        (count,) = struct.unpack_from("<Q", data, position)
        storages[key] = np.frombuffer(data, dtypes[key], count, position + 8)
        position += 8 + storages[key].nbytes
    return state, storages


def _decode(data: bytes) -> Weights:
    if data[8:9] == b"{":  # safetensors: the header's length, and then JSON
        return safetensors.numpy.load(data)
    if not data.startswith((b"PK", b"\x80")):
        raise ValueError("it is neither a PyTorch nor a safetensors file")
    state, storages = _read_zip(data) if data.startswith(b"PK") else _read_legacy(data)
    for wrapper in ("state_dict", "model_state_dict", "model"):
        if isinstance(state.get(wrapper), dict):
            state = state[wrapper]
    return {k: v.array(storages[v.storage]) for k, v in state.items() if isinstance(v, _View)}


def read_checkpoint(path: Path) -> Weights:
    """Every tensor of the file, by name, as float32."""
    data = read_bytes(path, MAX_BYTES)
    try:
        tensors = _decode(data)
        if not tensors or sum(tensor.size for tensor in tensors.values()) > MAX_BYTES // 2:
            raise ValueError("it holds no tensors, or too many")
        with np.errstate(all="ignore"):
            weights = {k.removeprefix("module."): v.astype(np.float32) for k, v in tensors.items()}
    except Exception as error:  # a damaged pickle or archive can raise nearly anything
        raise InputError(f"{path} is not a usable checkpoint: {error}") from error
    for name, tensor in weights.items():
        if not np.isfinite(tensor).all():
            raise InputError(f"{path} is not a usable checkpoint: {name} holds NaN or infinity")
    return weights


def rows(weights: Weights, name: str) -> int:
    """The first dimension of a tensor, which tells a layer's width."""
    if name not in weights or not weights[name].ndim:
        raise InputError(f"it lacks {name}")
    return len(weights[name])


def layer_shapes(name: str, *weight: int) -> Shapes:
    """The shapes of a layer's weight and bias, by name."""
    return {f"{name}.weight": weight, f"{name}.bias": weight[:1]}


def require(weights: Weights, shapes: Shapes) -> None:
    """Strict loading: exactly these tensors, with these shapes."""
    for verb, names in (("lacks", shapes.keys() - weights), ("has unknown", weights.keys() - shapes)):
        if names:
            raise InputError(f"it {verb} tensors: {', '.join(sorted(names)[:4])} ({len(names)} in all)")
    for name, shape in shapes.items():
        if weights[name].shape != shape:
            raise InputError(f"{name} has shape {weights[name].shape}, not {shape}")
