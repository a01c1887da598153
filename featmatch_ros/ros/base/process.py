"""Process-wide settings that large images need."""

import ctypes
import gc
import os
import shutil
from contextlib import suppress
from pathlib import Path

from ament_index_python import PackageNotFoundError, get_package_share_directory

from featmatch_ros.runtime.heap import trim_heap

# With any of these, the user has chosen the transports.
TRANSPORT_VARIABLES = (
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_BUILTIN_TRANSPORTS",
)
SHARED_MEMORY_NEEDED = 1 << 28  # several processes' segments; a container may have only 64 MiB
M_TRIM_THRESHOLD = -1  # mallopt's options
M_MMAP_THRESHOLD = -3


def prepare_for_images() -> None:
    """Before rclpy starts: use our Fast DDS profile, and let malloc keep image buffers for reuse."""
    chosen = (
        any(name in os.environ for name in TRANSPORT_VARIABLES)
        or Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
    )
    with suppress(PackageNotFoundError, OSError):
        enough_memory = shutil.disk_usage("/dev/shm").free > SHARED_MEMORY_NEEDED
        if enough_memory and not chosen and os.environ.get("ROS_LOCALHOST_ONLY") != "1":
            share = Path(get_package_share_directory("featmatch_ros"))
            os.environ[TRANSPORT_VARIABLES[0]] = str(share / "config/fastdds_big_images.xml")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 1 << 25)
        mallopt(M_TRIM_THRESHOLD, 1 << 28)


def release_memory() -> None:
    """Give back what malloc has kept."""
    gc.collect()
    trim_heap()
