"""A small stereo recording: a camera slides to the right along a photograph on a wall."""

from pathlib import Path

import cv2
import numpy as np

CHECKOUT = Path(__file__).resolve().parents[2]
FRAMES = 3
WIDTH, HEIGHT = 256, 192
STEP, DISPARITY = 4, 12  # pixels; so the wall is 2 m away, and the camera moves 4 cm a frame
CALIBRATION = "P0: 200 0 128 0 0 200 96 0 0 0 1 0\nP1: 200 0 128 -24 0 200 96 0 0 0 1 0\n"
PLACE_NAMES: list[str | int] = ["Küche", 1_700_000_000_000_000_001]
OPTIONS = {"model": "builtin", "backend": "cpu", "preset": "fast", "max_keypoints": 96}


def stereo_pair(frame: int) -> list[np.ndarray]:
    """The left and the right image."""
    wall = cv2.imread(str(CHECKOUT / "test/golden/first.png"), cv2.IMREAD_GRAYSCALE)
    starts = frame * STEP, frame * STEP + DISPARITY
    return [wall[:HEIGHT, start : start + WIDTH].copy() for start in starts]


def write_recording(folder: Path) -> Path:
    """Write it in KITTI's layout, and return the folder."""
    for frame in range(FRAMES):
        for side, image in enumerate(stereo_pair(frame)):
            (folder / f"image_{side}").mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / f"image_{side}/{frame:06d}.png"), image)
    (folder / "calib.txt").write_text(CALIBRATION)
    (folder / "times.txt").write_text("".join(f"{1 + frame / 10}\n" for frame in range(FRAMES)))
    return folder
