"""A COLMAP model in its text format: the left camera, its tracked frames, and the tracks as points."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.files import write_together, writing
from featmatch_ros.geometry.camera import Camera, rays
from featmatch_ros.geometry.se3 import inverse, quaternion
from featmatch_ros.io.output.checkpoints import Checkpoints
from featmatch_ros.pictures import write_picture
from featmatch_ros.tracking.tracks import Tracks

log = logging.getLogger(__name__)

TABLES = "cameras.txt", "images.txt", "points3D.txt"
NEXT_PICTURE = "next.png"  # written outside images/, since a save lists its folder
PIXEL_CENTRE = 0.5  # COLMAP puts (0, 0) at the first pixel's corner
MAX_ERROR = 4.0  # pixels of reprojection error, as in COLMAP's own filter
RANGE_WEIGHT = 0.02**2  # a measured point is about 50 times less certain along its ray than across it


class _View(NamedTuple):
    """One frame, and its tracks."""

    frame: int
    camera: Camera  # with the picture's size
    transform: np.ndarray  # world_from_camera
    ids: np.ndarray
    pixels: np.ndarray
    points: np.ndarray  # [N, 3] in the camera; 0 without a depth
    greys: np.ndarray


def colmap_lens(camera: Camera) -> tuple[str, tuple[float, ...]]:
    """COLMAP's name for the camera's model, and its distortion parameters."""
    distortion = camera.distortion
    if camera.model == "equidistant":
        return "OPENCV_FISHEYE", distortion
    if camera.model not in ("plumb_bob", "rational_polynomial") or any(distortion[8:]):
        raise InputError(
            f"this {camera.model} lens cannot be written for COLMAP. Undistort the images, or calibrate "
            "as equidistant, plumb_bob, or rational_polynomial with 8 coefficients"
        )
    if any(distortion[4:]):
        return "FULL_OPENCV", (*distortion, 0, 0, 0)[:8]
    return ("OPENCV", distortion[:4]) if any(distortion) else ("PINHOLE", ())


def _line(*cells: object) -> bytes:
    return (" ".join(map(str, cells)) + "\n").encode()


def _image_name(frame: int) -> str:
    return f"{frame:06d}.png"


def _positions(views: list[_View], ids: np.ndarray) -> np.ndarray:
    """Each track's point X [N, 3] in the world; NaN for one that never had a depth.

    It minimises the sum of (X - p)' W (X - p) over the track's measured points p. At the range r along
    the unit ray d, W = (I - (1 - RANGE_WEIGHT) d d') / r^2, so the rays count for more than the depths.
    """
    information = np.zeros((len(ids), 3, 3))
    weighted = np.zeros((len(ids), 3, 1))
    for view in views:
        has_depth = view.points[:, 2] > 0
        offsets = (view.points[has_depth] @ view.transform[:3, :3].T)[:, :, None]
        squared_ranges = (offsets**2).sum(1, keepdims=True)
        along = offsets * offsets.transpose(0, 2, 1) / squared_ranges
        weights = (np.eye(3) - (1 - RANGE_WEIGHT) * along) / squared_ranges
        rows = np.searchsorted(ids, view.ids[has_depth])
        information[rows] += weights
        weighted[rows] += weights @ (offsets + view.transform[:3, 3:])
    measured = information.any((1, 2))
    positions = np.full((len(ids), 3), np.nan)
    positions[measured] = np.linalg.solve(information[measured], weighted[measured])[:, :, 0]
    return positions


class ColmapModel:
    """Pictures go into images/ as they come. The three tables are rewritten at checkpoints and by `close`."""

    def __init__(self, folder: Path, camera: Camera) -> None:
        self._folder = folder
        self._camera = camera
        colmap_lens(camera)
        self._views: list[_View] = []
        self._checkpoints = Checkpoints()
        self._saved = 0  # views in the tables

    def add(
        self,
        frame: int,
        grey: np.ndarray,
        tracks: Tracks,
        transform: np.ndarray,
        camera: Camera | None = None,
    ) -> None:
        """A frame, whose camera has the pose `transform` in the world. `camera` is one that has changed."""
        picture = self._folder / "images" / _image_name(frame)
        write_picture(self._folder / NEXT_PICTURE, grey)
        with writing(picture):
            picture.parent.mkdir(exist_ok=True)
            (self._folder / NEXT_PICTURE).replace(picture)
        height, width = grey.shape
        x, y = np.rint(tracks.points).astype(int).clip(0, (width - 1, height - 1)).T
        points = (rays(tracks.undistorted) * tracks.depths[:, None]).astype(np.float32)
        camera = replace(camera or self._camera, width=width, height=height)
        view = _View(frame, camera, transform, tracks.ids, tracks.points, points, grey[y, x])
        self._views.append(view)
        if self._checkpoints.reached(len(self._views)):
            self._write_tables()

    def _errors(self, view: _View, positions: np.ndarray) -> np.ndarray:
        """Pixels between each of a view's tracks and its point; infinite unless that lies ahead."""
        points = (positions - view.transform[:3, 3]) @ view.transform[:3, :3]
        ahead = points[:, 2] > 0
        errors = np.full(len(points), np.inf)
        if ahead.any():
            projected = view.camera.project(points[ahead, :2] / points[ahead, 2:])
            errors[ahead] = np.linalg.norm(projected - view.pixels[ahead], axis=1)
        return errors

    def _camera_lines(self, cameras: dict[Camera, int]) -> Iterator[bytes]:
        for camera, number in cameras.items():
            model, distortion = colmap_lens(camera)
            intrinsics = camera.fx, camera.fy, camera.cx + PIXEL_CENTRE, camera.cy + PIXEL_CENTRE
            yield _line(number, model, camera.width, camera.height, *intrinsics, *distortion)

    def _image_lines(self, cameras: dict[Camera, int], inliers: list[np.ndarray]) -> Iterator[bytes]:
        for view, is_inlier in zip(self._views, inliers, strict=True):
            camera_from_world = inverse(view.transform)
            x, y, z, w = quaternion(camera_from_world[:3, :3])
            pose = w, x, y, z, *camera_from_world[:3, 3]
            yield _line(view.frame + 1, *pose, cameras[view.camera], _image_name(view.frame))
            point_ids = np.where(is_inlier, view.ids.astype(np.int64), -1).tolist()
            seen = zip((view.pixels + PIXEL_CENTRE).tolist(), point_ids, strict=True)
            yield _line(*(f"{u:.3f} {v:.3f} {point_id}" for (u, v), point_id in seen))

    def _point_lines(
        self, ids: np.ndarray, positions: np.ndarray, errors: list[np.ndarray], inliers: list[np.ndarray]
    ) -> Iterator[bytes]:
        """`errors` and `inliers` have an array per view."""
        columns = [
            (view.ids[kept], np.full(len(kept), view.frame + 1), kept, view.greys[kept], error[kept])
            for view, error, kept in zip(self._views, errors, map(np.flatnonzero, inliers), strict=True)
        ]
        point_ids, image_ids, indices, greys, residuals = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(point_ids, kind="stable")
        starts = np.unique(point_ids[order], return_index=True)[1]
        for rows in np.split(order, starts)[1:]:
            point_id = point_ids[rows[0]]
            position = positions[np.searchsorted(ids, point_id)]
            colour = [greys[rows[0]]] * 3
            track = np.column_stack([image_ids[rows], indices[rows]]).ravel().tolist()
            yield _line(point_id, *position, *colour, f"{residuals[rows].mean():.4f}", *track)

    def _write_tables(self) -> None:
        """A point needs two observations that agree with it."""
        ids = np.unique(np.concatenate([view.ids for view in self._views]))
        positions = _positions(self._views, ids)
        rows = [np.searchsorted(ids, view.ids) for view in self._views]
        errors = [self._errors(view, positions[own]) for view, own in zip(self._views, rows, strict=True)]
        agreeing = [own[error < MAX_ERROR] for own, error in zip(rows, errors, strict=True)]
        counts = np.bincount(np.concatenate(agreeing), minlength=len(ids))
        inliers = [(error < MAX_ERROR) & (counts[own] > 1) for own, error in zip(rows, errors, strict=True)]
        cameras = {each: n for n, each in enumerate(dict.fromkeys(view.camera for view in self._views), 1)}
        tables = (
            self._camera_lines(cameras),
            self._image_lines(cameras, inliers),
            self._point_lines(ids, positions, errors, inliers),
        )
        write_together({self._folder / name: lines for name, lines in zip(TABLES, tables, strict=True)})
        self._saved = len(self._views)

    def close(self) -> None:
        """Bring the tables up to the last frame. If that fails, those of the last checkpoint stay."""
        if not self._views:
            log.warning("no frame was tracked, so there is no COLMAP model")
        elif self._saved < len(self._views):
            self._write_tables()
