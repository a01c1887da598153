"""What each DDS implementation needs before large best-effort images get through."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from ament_index_python import PackageNotFoundError, get_package_share_directory
from rclpy.utilities import get_rmw_implementation_identifier

# With any of these, the user has chosen Fast DDS's transports.
FAST_DDS_VARIABLES = (
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_BUILTIN_TRANSPORTS",
)
FAST_DDS_2_RELEASES = "humble", "iron", "jazzy", ""
OWN_PROFILES = "DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml"  # read from the working folder
SHARED_MEMORY_NEEDED = 1 << 28  # several processes' segments; a container may have only 64 MiB
FAST_DDS_SEGMENT = 512 << 10  # bytes of shared memory, by default
SOCKET_BUFFER = 208 << 10  # the most that Linux grants, by default


def fast_dds_variable() -> str:
    """The one that names a profile. Fast DDS 3, which came with Kilted, has renamed it."""
    is_old = os.environ.get("ROS_DISTRO", "") in FAST_DDS_2_RELEASES
    return "FASTRTPS_DEFAULT_PROFILES_FILE" if is_old else "FASTDDS_DEFAULT_PROFILES_FILE"


def _wants_fast_dds_profile() -> bool:
    if any(name in os.environ for name in FAST_DDS_VARIABLES):
        return False
    if any(Path(name).exists() for name in OWN_PROFILES) or os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return False
    return shutil.disk_usage("/dev/shm").free > SHARED_MEMORY_NEEDED


def profile_environment() -> dict[str, str]:
    """The variables that make a process load our profiles, unless the user has chosen their own."""
    variables = {}
    with suppress(PackageNotFoundError, OSError):
        config = Path(get_package_share_directory("featmatch_ros"), "config")
        cyclone = config / "cyclonedds_big_images.xml"
        if "CYCLONEDDS_URI" not in os.environ and cyclone.is_file():
            variables["CYCLONEDDS_URI"] = f"file://{cyclone}"
        if _wants_fast_dds_profile():
            variables[fast_dds_variable()] = str(config / "fastdds_big_images.xml")
    return variables


def large_image_remedy(size: int | None, middleware: str = "") -> str:
    """Advice for best-effort images of `size` bytes that get lost; empty if their size is not the cause.

    A size of None is unknown. `middleware` is an RMW's name, by default this process's.
    """
    middleware = middleware or get_rmw_implementation_identifier()
    if "fastrtps" in middleware and (size is None or size > FAST_DDS_SEGMENT):
        return (
            "Large best-effort images get lost under Fast DDS's defaults: start the camera with "
            f"{fast_dds_variable()} naming this package's config/fastdds_big_images.xml"
        )
    if "cyclonedds" in middleware and (size is None or size > SOCKET_BUFFER):
        return (
            "Large best-effort images overflow Cyclone DDS's receive buffer: run "
            "`sudo sysctl -w net.core.rmem_max=16777216`, and if you set CYCLONEDDS_URI, add this "
            "package's config/cyclonedds_big_images.xml to it"
        )
    return ""
