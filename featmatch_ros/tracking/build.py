"""Compiles what a tracker does on the host with either backend, before its first frame."""

from featmatch_ros.compiled import native
from featmatch_ros.geometry.two_view_rotation import fit_rotation
from featmatch_ros.sensors.gyro import attitudes
from featmatch_ros.tracking.emitter import count_dots
from featmatch_ros.tracking.state import find_shared


def build_tracker() -> None:
    """The first time on a machine this takes ten seconds, and from then on half a second in each process."""
    for step in (find_shared, count_dots, attitudes, fit_rotation):
        native(step)
