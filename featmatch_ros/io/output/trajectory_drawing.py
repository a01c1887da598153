"""The odometry's state and its path from above, drawn over a picture."""

import math
import textwrap

import cv2
import numpy as np

from featmatch_ros.io.output.drawing import BAR_HEIGHT, SHIFT, WHITE, fixed_point, text_width, write_text
from featmatch_ros.io.output.result_files import sigmas, state_of
from featmatch_ros.odometry.odometry import Pose

STATE_COLOURS = {"tracking": (90, 220, 90), "coasting": (0, 180, 255), "lost": (70, 70, 255)}  # BGR
MAX_POINTS = 2000  # a longer path is thinned
MIN_EXTENT = 0.1  # metres, so that a camera at rest shows a dot and not its noise
MIN_SIDE = 64  # pixels; a smaller map is left out
MARGIN = 16
LINE_HEIGHT = 16
MAX_LINES = 3  # of the reason


def _round_length(longest: float) -> float:
    """The greatest of 1, 2 or 5 times a power of ten that is no longer."""
    power = 10.0 ** math.floor(math.log10(longest))
    return max(factor * power for factor in (1, 2, 5) if factor == 1 or factor * power <= longest)


class TrajectoryPainter:
    """The map has the first camera's x to the right and its z upwards."""

    def __init__(self) -> None:
        self._positions: list[tuple[float, float]] = []
        self._states: list[str] = []  # of the step that led to each position
        self._pose: Pose | None = None  # the last one that there was
        self._state = "lost"
        self._reason = ""

    def add(self, pose: Pose | None, reason: str) -> None:
        """Note one frame's pose, or that it has none, and the odometry's reason."""
        if pose:
            self._positions.append((pose.transform[0, 3], -pose.transform[2, 3]))
            self._states.append("lost" if self._state == "lost" or pose.restarted else pose.state)
            self._pose = pose
        self._state = state_of(pose)
        self._reason = reason
        if len(self._positions) > MAX_POINTS:
            pairs = zip(self._states[1::2], self._states[2::2], strict=True)
            self._states[1:] = [first if second == "tracking" else second for first, second in pairs]
            self._positions = self._positions[::2]

    def draw(self, picture: np.ndarray) -> None:
        """A bar over the picture's head with the state, and the map in the corner below it."""
        height, width = picture.shape[:2]
        detail = self._reason
        if not detail and self._pose and self._state != "lost":
            detail = f"{self._pose.inliers} inliers, sigma {sigmas(self._pose)[0]:.2g} m"
        indent = 16 + text_width(self._state)
        letters = 0.9 * (width - indent) * len(detail) / max(1, text_width(detail))
        lines = textwrap.wrap(detail, max(10, int(letters)), max_lines=MAX_LINES) or [""]
        top = BAR_HEIGHT + LINE_HEIGHT * (len(lines) - 1)
        picture[:top] //= 4
        write_text(picture, self._state, (6, 16), STATE_COLOURS[self._state])
        for index, line in enumerate(lines):
            write_text(picture, line, (indent, 16 + LINE_HEIGHT * index))
        side = min(width // 3, height // 2)
        if self._pose and side >= MIN_SIDE:
            self._draw_map(picture[top : top + side, width - side :], self._pose)

    def _draw_map(self, canvas: np.ndarray, pose: Pose) -> None:
        canvas //= 4
        side = len(canvas)
        positions = np.array(self._positions)
        extent = max(MIN_EXTENT, float(np.ptp(positions, axis=0).max()))
        scale = (side - 3 * MARGIN) / extent
        middle = (positions.min(axis=0) + positions.max(axis=0)) / 2
        pixels = (positions - middle) * scale + (side / 2, (side - MARGIN) / 2)
        points = fixed_point(pixels)
        for start, end, state in zip(points, points[1:], self._states[1:], strict=False):
            cv2.line(canvas, start, end, STATE_COLOURS[state], 2, cv2.LINE_AA, SHIFT)

        heading = fixed_point(pixels[-1:] + 12 * pose.transform[[0, 2], 2] * (1, -1))[0]
        cv2.line(canvas, points[-1], heading, WHITE, 1, cv2.LINE_AA, SHIFT)
        cv2.circle(canvas, points[-1], 4 << SHIFT, STATE_COLOURS[self._state], -1, cv2.LINE_AA, SHIFT)
        length = _round_length(side / 3 / scale)
        bar_end = 6 + round(length * scale)
        cv2.line(canvas, (6, side - 9), (bar_end, side - 9), WHITE, 1)
        write_text(canvas, f"{length:g} m", (bar_end + 5, side - 5))
