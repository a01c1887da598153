"""Pictures of matches and tracks, in BGR."""

from collections import deque

import cv2
import numpy as np

from featmatch_ros.frontend.results import Matches, Tracks

TRAIL = 12  # frames
OLD = 30  # the age at which a track's colour stops changing
SHIFT = 4  # OpenCV's fractional bits
# From red (low) over yellow and green to blue (high), without the map's dark ends.
PALETTE = cv2.applyColorMap(np.linspace(225, 45, 64).astype(np.uint8), cv2.COLORMAP_TURBO).reshape(-1, 3)
Point = tuple[int, int]


def colours(values: np.ndarray) -> np.ndarray:
    """0..1 -> BGR [N, 3]."""
    return np.asarray(PALETTE[(values.clip(0, 1) * (len(PALETTE) - 1)).astype(int)])


def _fixed(points: np.ndarray) -> list[Point]:
    return [(x, y) for x, y in np.rint(points * (1 << SHIFT)).astype(int).tolist()]


def _canvas(grey: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.convertScaleAbs(grey, alpha=0.75), cv2.COLOR_GRAY2BGR)


def _dot(canvas: np.ndarray, point: Point, colour: list[int], radius: float) -> None:
    cv2.circle(canvas, point, int(radius * (1 << SHIFT)), colour, -1, cv2.LINE_AA, SHIFT)


def _caption(canvas: np.ndarray, text: str, low: str, high: str) -> np.ndarray:
    """A bar over the picture's foot, with the text and the colours' key."""
    bar, font = canvas[-22:], (cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
    bar //= 4
    cv2.putText(bar, text, (6, 16), *font)
    if (width := bar.shape[1]) >= 480:
        bar[7:16, width - 110 : width - 110 + len(PALETTE)] = PALETTE
        cv2.putText(bar, low, (width - 116 - cv2.getTextSize(low, *font[:2], 1)[0][0], 16), *font)
        cv2.putText(bar, high, (width - 40, 16), *font)
    return canvas


def _draw_matches(canvas: np.ndarray, matches: Matches, offset: int, every: int) -> np.ndarray:
    rows = zip(
        _fixed(matches.points0),
        _fixed(matches.points1 + np.array([offset, 0])),
        colours(matches.scores).tolist(),
        strict=True,
    )
    for index, (start, end, colour) in enumerate(rows):
        if index % every == 0:
            cv2.line(canvas, start, end, colour, 1, cv2.LINE_AA, SHIFT)
        for point in (start, end) if offset else (end,):
            _dot(canvas, point, colour, 1.8)
    return _caption(canvas, f"{len(matches)} matches", "score 0", "1")


def draw_pair(grey0: np.ndarray, grey1: np.ndarray, matches: Matches) -> np.ndarray:
    """Side by side. Every match has its dots; only so many have a line that the images stay visible."""
    height = max(len(grey0), len(grey1))
    canvas = _canvas(np.hstack([np.pad(grey, ((0, height - len(grey)), (0, 0))) for grey in (grey0, grey1)]))
    return _draw_matches(canvas, matches, grey0.shape[1], 1 + len(matches) // 120)


def draw_motion(grey: np.ndarray, matches: Matches) -> np.ndarray:
    """The current image, with a line to where each match was."""
    return _draw_matches(_canvas(grey), matches, 0, 1)


class TrackPainter:
    """Remembers the last few frames, for the trails."""

    def __init__(self) -> None:
        self._trails: dict[int, deque[Point]] = {}

    def draw(self, grey: np.ndarray, tracks: Tracks) -> np.ndarray:
        canvas, before, self._trails = _canvas(grey), self._trails, {}
        for key, point, colour in zip(
            tracks.ids.tolist(), _fixed(tracks.points), colours(tracks.ages / OLD).tolist(), strict=True
        ):
            self._trails[key] = trail = before.get(key) or deque(maxlen=TRAIL)
            trail.append(point)
            cv2.polylines(canvas, [np.array(trail, np.int32)], False, colour, 1, cv2.LINE_AA, SHIFT)
            _dot(canvas, point, colour, 2.8)
        text = f"{len(tracks)} tracks"
        text += (
            f", {tracks.has_depth.sum()} with depth" * bool(tracks.has_depth.any())
            + ", keyframe" * tracks.is_keyframe
        )
        return _caption(canvas, text, "age 0", f"{OLD}+")

    def draw_with_matches(self, grey: np.ndarray, tracks: Tracks) -> np.ndarray:
        """Matches on the left, tracks on the right."""
        assert tracks.matches is not None
        return np.hstack([draw_motion(grey, tracks.matches), self.draw(grey, tracks)])
