"""cuVSLAM's odometry through `bridge.cpp`. It imports only NumPy, so its start and memory are its own."""

import ctypes
import functools
import importlib.util
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

BRIDGE = "libbridge.so"
SAME_CONTEXT = "libsame_context.so"
CUDA_LIBRARIES = (
    "nvJitLink",
    "cudart",
    "cublasLt",
    "cublas",
    "cusparse",
    "cusolver",
)  # in order of need

PINHOLE, FISHEYE, BROWN, POLYNOMIAL = range(4)
PRECISION = 1  # its default choice of primary cameras. For one pair, the others give the same poses and times
CAMERA = np.dtype(
    [
        ("size", "i4", 2),
        ("centre", "f4", 2),
        ("focal_length", "f4", 2),
        ("pose", "f4", 7),
        ("lens", "i4"),
        ("coefficients", "i4"),
        ("distortion", "f4", 8),
    ]
)
IMU = np.dtype([("pose", "f4", 7), ("noise", "f4", 4), ("rate", "f4")])
SAMPLE = np.dtype([("stamp_ns", "i8"), ("accel", "f4", 3), ("gyro", "f4", 3)])
IMAGE = np.dtype(
    [("pixels", "u8"), ("size", "i4", 3), ("format", "u1", 3), ("stamp_ns", "i8"), ("camera", "u4")],
    align=True,
)


class PeerRig(NamedTuple):
    """A stereo pair, with or without an IMU. A pose is a quaternion x, y, z, w and a translation."""

    cameras: np.ndarray  # CAMERA [2]
    imus: np.ndarray  # IMU [0] or [1]
    is_rectified: bool


class PeerFrame(NamedTuple):
    """The images of one moment."""

    stamp_ns: int
    images: list[np.ndarray]  # contiguous uint8 [H, W]
    samples: np.ndarray  # SAMPLE [K], after the frame before and up to this one


def folder() -> Path:
    """Where `benchmarks.cuvslam.prepare` puts the library."""
    return Path(os.environ.get("FEATMATCH_CUVSLAM", Path(__file__).resolve().parents[2] / ".run/cuvslam"))


@functools.cache
def _bridge() -> ctypes.CDLL:
    """CUDA's libraries come from NVIDIA's wheels if those are installed, and else from the system."""
    if not (folder() / BRIDGE).is_file():
        raise SystemExit("cuVSLAM is missing: python -m benchmarks.cuvslam.prepare")
    wheels = importlib.util.find_spec("nvidia")
    for name in CUDA_LIBRARIES:
        for root in (wheels.submodule_search_locations or ()) if wheels else ():
            for path in Path(root).glob(f"cu13/lib/lib{name}.so.*"):
                ctypes.CDLL(str(path))
    bridge = ctypes.CDLL(str(folder() / BRIDGE))
    pointer, count = ctypes.c_void_p, ctypes.c_int
    bridge.open_odometry.argtypes = pointer, count, pointer, count, pointer, pointer
    bridge.track.argtypes = pointer, pointer, count, pointer, count, pointer
    bridge.open_odometry.restype = bridge.track.restype = ctypes.c_char_p
    return bridge


def keep_context(context: int) -> None:
    """Hold all of cuVSLAM's threads in this CUDA context. The process must have preloaded SAME_CONTEXT."""
    ctypes.CDLL(None).keep_context(ctypes.c_void_p(context))


class Cuvslam:
    """One run from the origin, with no exports. Its bundle adjustment is asynchronous unless `repeatable`."""

    def __init__(self, rig: PeerRig, repeatable: bool = False) -> None:
        self._handle = ctypes.c_void_p()
        uses_gpu, has_motion_model, denoises = True, True, False
        modes = PRECISION, len(rig.imus)
        switches = bytes([*modes, uses_gpu, not repeatable, has_motion_model, denoises, rig.is_rectified])
        sensors = rig.cameras.ctypes.data, len(rig.cameras), rig.imus.ctypes.data, len(rig.imus)
        if failure := _bridge().open_odometry(*sensors, switches, ctypes.byref(self._handle)):
            raise RuntimeError(failure.decode())
        self._images = np.zeros(0, IMAGE)
        self._arguments: tuple[object, ...] = ()
        self._pose = np.zeros(7, np.float32)
        self._track = _bridge().track

    def stage(self, frame: PeerFrame) -> None:
        """Describe the next frame, which a C++ caller would do in no time. Nothing of it is copied."""
        self._frame = frame
        self._images = np.array(
            [
                (image.ctypes.data, (*image.shape[::-1], image.strides[0]), 0, frame.stamp_ns, index)
                for index, image in enumerate(frame.images)
            ],
            IMAGE,
        )
        self._pose = np.zeros(7, np.float32)
        samples = frame.samples.ctypes.data, len(frame.samples)
        images = self._images.ctypes.data, len(self._images)
        self._arguments = self._handle, *samples, *images, self._pose.ctypes.data

    def track(self) -> np.ndarray | None:
        """The pose [7] of the staged frame's first camera, or None if it is lost."""
        if failure := self._track(*self._arguments):
            raise RuntimeError(failure.decode())
        return self._pose if self._pose[3] or self._pose.any() else None

    def close(self) -> None:
        """End its threads and free its memory."""
        _bridge().close_odometry(self._handle)
        self._handle = ctypes.c_void_p()
