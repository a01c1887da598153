"""Process-wide settings that large images need."""

import ctypes
import gc
import os

from featmatch_ros.ros.base.middleware import profile_environment
from featmatch_ros.runtime.heap import trim_heap

M_TRIM_THRESHOLD = -1  # mallopt's options
M_MMAP_THRESHOLD = -3


def prepare_for_images() -> None:
    """Before rclpy starts: use our DDS profiles, and let malloc keep image buffers for reuse."""
    os.environ.update(profile_environment())
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 1 << 25)
        mallopt(M_TRIM_THRESHOLD, 1 << 28)


def release_memory() -> None:
    """Give back what malloc has kept."""
    gc.collect()
    trim_heap()
