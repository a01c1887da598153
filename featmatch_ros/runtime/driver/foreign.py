"""Takes other libraries' arrays in GPU memory as images, by DLPack or `__cuda_array_interface__`."""

import ctypes
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.waiting import wait_until_done
from featmatch_ros.sensors.device_image import DeviceImage
from featmatch_ros.sensors.image_like import CHANNELS, ImageLike, Tensor, has_channels_first
from featmatch_ros.settings import check_image_size

DLPACK_CUDA = 2, 13  # device memory and managed memory
DLPACK_KINDS = {0: "i", 1: "u", 2: "f"}
DEFAULT_STREAM = 1  # its number for both protocols, and for the driver


class _DlTensor(ctypes.Structure):
    """DLTensor of dlpack.h, with which a capsule's struct begins."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("kind", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(_DlTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Exported(NamedTuple):
    """An array as its library describes it."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in bytes; None if it is contiguous
    dtype: np.dtype
    stream: int | None  # whose work must end before it is read
    owner: object  # it lasts as long as this


def by_dlpack(tensor: Any, stream: int | None) -> Exported:
    """The tensor's library makes `stream` wait for whatever still writes to it."""
    capsule = tensor.__dlpack__(stream=stream)
    found = _capsule_pointer(capsule, b"dltensor").contents
    if found.kind not in DLPACK_KINDS or found.lanes != 1:
        raise TypeError("its samples must be uint8, uint16 or IEEE floats")
    dtype = np.dtype(f"{DLPACK_KINDS[found.kind]}{found.bits // 8}")
    strides = tuple(step * dtype.itemsize for step in found.strides[: found.ndim]) if found.strides else None
    return Exported(
        found.data + found.byte_offset, tuple(found.shape[: found.ndim]), strides, dtype, stream, capsule
    )


def _by_interface(array: Any) -> Exported:
    """Before version 3 the interface names no stream, and the default one is the best guess."""
    given = array.__cuda_array_interface__
    if given.get("mask") is not None:
        raise TypeError("it is a masked array")
    stream = given.get("stream", DEFAULT_STREAM)
    layout = tuple(given["shape"]), given.get("strides"), np.dtype(given["typestr"])
    return Exported(given["data"][0], *layout, stream, array)


def as_bgr(array: Exported) -> tuple[int, tuple[int, int], int, tuple[int, int, int]]:
    """`DeviceImage`'s address, shape, channels and strides. Axes mean what they do in host memory."""
    address, shape = array.address, array.shape
    contiguous = (math.prod(shape[axis + 1 :]) * array.dtype.itemsize for axis in range(len(shape)))
    strides = tuple(array.strides or contiguous)
    if len(shape) == 4 and shape[0] == 1:
        shape, strides = shape[1:], strides[1:]
    if has_channels_first(shape):
        address += 2 * strides[0] if shape[0] > 1 else 0
        shape, strides = (*shape[1:], shape[0]), (*strides[1:], -strides[0])
    if len(shape) == 2:
        shape, strides = (*shape, 1), (*strides, 0)
    if len(shape) != 3 or min(shape) < 1 or shape[2] not in CHANNELS:
        raise InputError(f"an image must have shape [H, W] or [H, W, 1, 3 or 4], not {array.shape}")
    check_image_size(shape[1], shape[0])
    channels = min(shape[2], 3)
    return address, (shape[0], shape[1]), channels, (strides[0], strides[1], strides[2] * (channels > 1))


def _context_of(address: int) -> int:
    api = cuda.driver()
    attribute = api.CUpointer_attribute
    status, gpu = api.cuPointerGetAttribute(attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
    if status:
        raise InputError(
            f"the image claims to be on a GPU, but CUDA does not know its address ({status.name})"
        )
    _, context = api.cuPointerGetAttribute(attribute.CU_POINTER_ATTRIBUTE_CONTEXT, address)
    if context is None or not int(context):  # a pool's memory has none, and serves the primary context
        handle = cuda.call("cuDeviceGet", gpu)
        context = cuda.call("cuDevicePrimaryCtxRetain", handle)
        cuda.call("cuDevicePrimaryCtxRelease", handle)
    return int(context)


@contextmanager
def _inside(context: int) -> Iterator[None]:
    with cuda.CudaBlock():
        cuda.call("cuCtxSetCurrent", context)
        yield


def _read_bytes(context: int, owner: object, address: int, count: int) -> np.ndarray:
    target = np.empty(count, np.uint8)
    with _inside(context):
        cuda.call("cuMemcpyDtoH", target.ctypes.data, address, count)
    return target


def _exported(image: object) -> Exported | None:
    try:
        if isinstance(image, Tensor):
            is_on_gpu = image.__dlpack_device__()[0] in DLPACK_CUDA
            return by_dlpack(image, DEFAULT_STREAM) if is_on_gpu else None
        return _by_interface(image) if hasattr(image, "__cuda_array_interface__") else None
    except (BufferError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"this array in GPU memory cannot be read: {error}") from error


def adopted(image: ImageLike) -> ImageLike:
    """An array in GPU memory as a `DeviceImage`, once it is complete. Any other image is left as it is."""
    array = None if isinstance(image, np.ndarray) else _exported(image)
    if array is None:
        return image
    layout = as_bgr(array)
    context = _context_of(array.address)
    if array.stream is not None:
        with _inside(context):
            wait_until_done("cuStreamQuery", array.stream)
    return DeviceImage(*layout, array.dtype, context, partial(_read_bytes, context, array.owner))
