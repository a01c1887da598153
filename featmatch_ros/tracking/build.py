"""Compiles what a tracker does on the host with either backend, before its first frame."""

from featmatch_ros.compiled import native
from featmatch_ros.geometry.two_view_rotation import fit_rotation
from featmatch_ros.sensors import gyro, imu, imu_health
from featmatch_ros.tracking import layers, rows, squares
from featmatch_ros.tracking.cuda.requests import unpack_tracks


def build_tracker() -> None:
    """The first time on a machine this takes ten seconds, and from then on half a second in each process."""
    of_tracks = rows.find_shared, rows.compare_rows, rows.spread_out, unpack_tracks
    of_imu = imu.cut_readings, gyro.trapezoids, gyro.attitudes, gyro.correct_bias, imu_health.median_miss
    of_images = layers.halved, layers.details, layers.sample_grids, squares.fit_changes
    for step in (*of_tracks, *of_imu, *of_images, fit_rotation):
        native(step)
