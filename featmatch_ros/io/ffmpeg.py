"""PyAV, which is imported only for a video, since it loads all of FFmpeg."""

from typing import Any

from featmatch_ros.errors import MissingDependencyError


def import_av() -> Any:
    """The module."""
    try:
        import av
    except ImportError as error:
        raise MissingDependencyError(f"this video needs PyAV: pip install av ({error})") from error
    return av
