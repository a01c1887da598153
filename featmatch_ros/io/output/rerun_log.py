"""A Rerun recording of images, tracks, points and the trajectory."""

from pathlib import Path

import cv2
import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera, rays
from featmatch_ros.frontend.odometry import Pose
from featmatch_ros.frontend.results import Tracks
from featmatch_ros.io.output.drawing import OLD, colours

PIECE = 100  # poses; the trajectory goes in pieces so that the file grows only linearly


class RerunLog:
    def __init__(self, path: Path, camera: Camera | None) -> None:
        try:
            import rerun
        except ImportError as error:
            raise InputError("a Rerun recording needs the extra: pip install 'rerun-sdk>=0.23'") from error
        self._rerun, self._camera, self._stream = rerun, camera, rerun.RecordingStream("featmatch")
        self._path: list[np.ndarray] = []
        self._pieces = 0
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._stream.save(path)
        except (OSError, RuntimeError) as error:
            raise InputError(f"cannot write {path}: {error}") from error
        self._stream.log("world", rerun.ViewCoordinates.RDF, static=True)

    def add(self, frame: int, grey: np.ndarray, tracks: Tracks, pose: Pose | None) -> None:
        rerun, log = self._rerun, self._stream.log
        self._stream.set_time("frame", sequence=frame)
        if self._camera:
            log(
                "world/camera/image",
                rerun.Pinhole(image_from_camera=self._camera.pinhole_matrix, resolution=grey.shape[::-1]),
            )
        jpeg = cv2.imencode(".jpg", grey)[1].tobytes()
        log("world/camera/image", rerun.EncodedImage(contents=jpeg, media_type="image/jpeg"))
        rgb, ranged = colours(tracks.ages / OLD)[:, ::-1], tracks.has_depth
        # Rerun puts (0, 0) at the first pixel's corner.
        log("world/camera/image/tracks", rerun.Points2D(tracks.points + 0.5, colors=rgb, radii=2.5))
        points = rays(tracks.undistorted[ranged]) * tracks.depths[ranged, None]
        log("world/camera/points", rerun.Points3D(points, colors=rgb[ranged]))
        if pose:
            position = pose.transform[:3, 3]
            log("world/camera", rerun.Transform3D(translation=position, mat3x3=pose.transform[:3, :3]))
            self._path.append(position)
            piece = rerun.LineStrips3D([np.array(self._path)], colors=(255, 160, 0))
            log(f"world/trajectory/{self._pieces}", piece)
            if len(self._path) == PIECE:
                self._path, self._pieces = [position], self._pieces + 1

    def close(self) -> None:
        self._stream.flush()
        self._stream.disconnect()
