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


def packet_of(data: bytes) -> Any:
    """A packet with a copy of the data, and the padding that FFmpeg reads beyond its end."""
    packet = import_av().Packet(len(data))
    packet.update(data)
    return packet
