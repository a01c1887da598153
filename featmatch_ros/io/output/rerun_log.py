"""A Rerun recording of images, tracks, points, the trajectory and the odometry's state."""

from pathlib import Path
from types import ModuleType

import cv2
import numpy as np

from featmatch_ros.errors import InputError, MissingDependencyError
from featmatch_ros.geometry.camera import Camera, rays
from featmatch_ros.io.output.drawing import OLD, colours
from featmatch_ros.io.output.free_space import free_bytes
from featmatch_ros.io.output.result_files import sigmas, state_of
from featmatch_ros.io.output.trajectory_drawing import STATE_COLOURS
from featmatch_ros.odometry.odometry import Pose
from featmatch_ros.places.map import Outline
from featmatch_ros.tracking.tracks import Tracks

PIECE = 100  # poses; the trajectory goes in pieces so that the file grows only linearly
RESERVE = 1 << 22  # bytes, for what Rerun has not written yet; it raises no error on a full disk
MAP_COLOUR, LOOP_COLOUR = (0, 114, 178), (204, 0, 204)
LOG_LEVELS = {"tracking": "INFO", "coasting": "WARN", "lost": "ERROR"}


def import_rerun() -> ModuleType:
    """Rerun's module, which is an extra."""
    try:
        import rerun
    except ImportError as error:
        advice = "a Rerun recording needs the extra: pip install 'rerun-sdk>=0.23'"
        raise MissingDependencyError(advice) from error
    module: ModuleType = rerun
    return module


class RerunLog:
    """Everything is logged on the timeline `frame`."""

    def __init__(self, path: Path, camera: Camera | None) -> None:
        self._rerun = rerun = import_rerun()
        self._path = path
        self._camera = camera
        self._stream = rerun.RecordingStream("featmatch")
        self._piece: list[np.ndarray] = []  # positions that were reached in one state
        self._piece_state = ""
        self._pieces = 0
        self._status = "", ""  # the last state and reason
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._stream.save(path)
        except (OSError, RuntimeError) as error:
            raise InputError(f"cannot write {path}: {error}") from error
        self._stream.log("world", rerun.ViewCoordinates.RDF, static=True)

    def add(self, frame: int, grey: np.ndarray, tracks: Tracks) -> None:
        """Start a frame with its image, its tracks and their points in space."""
        if free_bytes(self._path) < RESERVE:
            raise InputError(f"cannot write {self._path}: no space is left. What it holds so far is valid")
        rerun = self._rerun
        log = self._stream.log
        self._stream.set_time("frame", sequence=frame)
        if self._camera:
            pinhole = rerun.Pinhole(
                image_from_camera=self._camera.pinhole_matrix, resolution=grey.shape[::-1]
            )
            log("world/camera/image", pinhole)
        jpeg = cv2.imencode(".jpg", grey)[1].tobytes()
        log("world/camera/image", rerun.EncodedImage(contents=jpeg, media_type="image/jpeg"))
        rgb = colours(tracks.ages / OLD)[:, ::-1]
        # Rerun puts (0, 0) at the first pixel's corner.
        log("world/camera/image/tracks", rerun.Points2D(tracks.points + 0.5, colors=rgb, radii=2.5))
        points = rays(tracks.undistorted[tracks.has_depth]) * tracks.depths[tracks.has_depth, None]
        log("world/camera/points", rerun.Points3D(points, colors=rgb[tracks.has_depth]))

    def add_odometry(self, pose: Pose | None, reason: str) -> None:
        """The pose of the frame that was added last, or that it has none."""
        rerun = self._rerun
        log = self._stream.log
        state = state_of(pose)
        if pose:
            position = pose.transform[:3, 3]
            log("world/camera", rerun.Transform3D(translation=position, mat3x3=pose.transform[:3, :3]))
            log("odometry/inliers", rerun.Scalars(pose.inliers))
            log("odometry/position_sigma", rerun.Scalars(sigmas(pose)[0]))
            was_lost = self._status[0] == "lost" or pose.restarted
            self._extend_trajectory(position, "lost" if was_lost else state)
        if (state, reason) != self._status:
            text = f"{state}: {reason}" if reason else state
            log("odometry/state", rerun.TextLog(text, level=LOG_LEVELS[state]))
        self._status = state, reason

    def _extend_trajectory(self, position: np.ndarray, state: str) -> None:
        if self._piece and (state != self._piece_state or len(self._piece) == PIECE):
            self._piece = self._piece[-1:]
            self._pieces += 1
        self._piece.append(position)
        self._piece_state = state
        strip = self._rerun.LineStrips3D([np.array(self._piece)], colors=STATE_COLOURS[state][::-1])
        self._stream.log(f"world/trajectory/{self._pieces}", strip)

    def add_map(self, outline: Outline, path: np.ndarray) -> None:
        """The map as it ends, and the run's positions [N, 3] in it. It is shown at every frame.

        It has a space of its own, for its frame may be an earlier run's.
        """
        rerun = self._rerun
        spots = np.reshape([pose[:3, 3] for pose in outline.names.values()], (-1, 3))
        parts = {
            "map": rerun.ViewCoordinates.RDF,
            "map/path": rerun.LineStrips3D([path], colors=MAP_COLOUR),
            "map/places": rerun.Points3D(outline.poses[:, :3, 3]),
            "map/loops": rerun.LineStrips3D(list(outline.loops), colors=LOOP_COLOUR),
            "map/names": rerun.Points3D(spots, labels=list(outline.names)),
        }
        for name, part in parts.items():
            self._stream.log(name, part, static=True)

    def close(self) -> None:
        """Write out what is still buffered."""
        self._stream.flush()
        self._stream.disconnect()
