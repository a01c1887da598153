"""The forms in which the library takes an image, and their conversion to a NumPy array."""

import os
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from PIL import Image

from featmatch_ros.errors import InputError
from featmatch_ros.pictures import pillow_pixels, read_picture
from featmatch_ros.sensors.colour import Colour, grey_on_host
from featmatch_ros.sensors.device_image import DeviceImage

CHANNELS = 1, 3, 4
DLPACK_HOST = 1, 3  # ordinary and pinned memory


@runtime_checkable
class Tensor(Protocol):
    """An array of PyTorch, JAX or any other library that speaks DLPack."""

    def __dlpack_device__(self) -> tuple[int, int]: ...


class CudaArray(Protocol):
    """An array in GPU memory of Numba, PyCUDA, CV-CUDA or the like."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


ImageLike: TypeAlias = (
    np.ndarray | str | os.PathLike[str] | Image.Image | Tensor | CudaArray | Colour | DeviceImage
)


def has_channels_first(shape: tuple[int, ...]) -> bool:
    """Whether a tensor of this shape is [C, H, W]."""
    return len(shape) == 3 and shape[0] in CHANNELS and shape[2] not in CHANNELS


def _tensor_pixels(tensor: Tensor) -> np.ndarray:
    """Channels first means RGB, as in PyTorch. Any other shape is read as a NumPy array is."""
    if tensor.__dlpack_device__()[0] not in DLPACK_HOST:
        raise InputError("this tensor's memory cannot be read here: copy it to the host, as with .cpu()")
    from_dlpack = getattr(np, "from_dlpack", np.asarray)  # NumPy 1.21 lacks it
    try:
        array: np.ndarray = from_dlpack(tensor)
    except (BufferError, RuntimeError, TypeError) as error:
        raise InputError(f"NumPy cannot read this tensor: {error}") from error
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if has_channels_first(array.shape):
        return np.dstack(list(array[:3][::-1]))
    return array


def as_array(image: ImageLike, stored_size: tuple[int, int] | None = None) -> np.ndarray:
    """Grey or BGR, at the image's own depth. `stored_size` is `read_picture`'s, for a path."""
    if isinstance(image, np.ndarray):
        return image
    if isinstance(image, Colour):
        return grey_on_host(image)
    if isinstance(image, DeviceImage):
        return image.on_host()
    if isinstance(image, str | os.PathLike):
        return read_picture(Path(image).expanduser(), stored_size)
    if isinstance(image, Image.Image):
        return pillow_pixels(image)
    if isinstance(image, Tensor):
        return _tensor_pixels(image)
    raise InputError(
        f"an image must be a NumPy array, a path, a PIL image or a DLPack tensor, not {type(image).__name__}"
    )
