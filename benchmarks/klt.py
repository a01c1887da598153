"""The classical front end: corners, pyramidal Lucas-Kanade checked backwards, and RANSAC."""

from typing import Any

import cv2
import numpy as np

from featmatch_ros import Camera

BUDGET = 200
APART = 20
FLOW: dict[str, Any] = {"nextPts": None, "winSize": (21, 21), "maxLevel": 3}


class Klt:
    def __init__(self, camera: Camera) -> None:
        self._lens = camera.matrix, np.array(camera.distortion)
        self._image: np.ndarray | None = None
        self.ids, self.points, self._born = np.zeros(0, int), np.zeros((0, 2), np.float32), 0

    def _follow(self, before: np.ndarray, image: np.ndarray) -> None:
        ahead, found, _ = cv2.calcOpticalFlowPyrLK(before, image, self.points, **FLOW)
        home, returned, _ = cv2.calcOpticalFlowPyrLK(image, before, ahead, **FLOW)
        sound = (found * returned)[:, 0] * (np.abs(home - self.points) < 0.5).all(1)
        (alive,) = (sound * (ahead >= 0).all(1) * (ahead < image.shape[::-1]).all(1)).nonzero()
        if len(alive) >= 15:
            ends = [
                cv2.undistortPoints(p[alive, None], *self._lens) * self._lens[0][0, 0]
                for p in (self.points, ahead)
            ]
            agreed = cv2.findFundamentalMat(ends[0], ends[1], cv2.FM_RANSAC, 1.0, 0.99)[1]
            alive = alive if agreed is None else alive[agreed[:, 0] > 0]
        self.ids, self.points = self.ids[alive], ahead[alive]

    def _top_up(self, image: np.ndarray) -> None:
        vacant = np.ones_like(image)
        for centre in self.points.astype(int).tolist():
            cv2.circle(vacant, centre, APART, (0,), cv2.FILLED)
        corners = cv2.goodFeaturesToTrack(image, BUDGET - len(self.ids), 0.01, APART, mask=vacant)
        if corners is not None:
            self.ids = np.append(self.ids, self._born + np.arange(len(corners)))
            self.points = np.vstack([self.points, corners.reshape(-1, 2)])
            self._born = self._born + len(corners)

    def update(self, image: np.ndarray) -> "Klt":
        if self._image is not None and len(self.ids):
            self._follow(self._image, image)
        if len(self.ids) < BUDGET:
            self._top_up(image)
        self._image = image
        return self
