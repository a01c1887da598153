"""Pictures of matches and tracks, in BGR."""

from collections import deque

import cv2
import numpy as np

from featmatch_ros.matching.matches import Matches
from featmatch_ros.tracking.tracks import Tracks

TRAIL = 12  # frames
OLD = 30  # the age at which a track's colour stops changing
MAX_LINES = 120  # between two images side by side, so that they stay visible
SHIFT = 4  # OpenCV's fractional bits
BAR_HEIGHT = 22
FONT = cv2.FONT_HERSHEY_SIMPLEX
FONT_SCALE = 0.45
WHITE = 255, 255, 255
# From red (low) over yellow and green to blue (high), without the map's dark ends.
PALETTE = cv2.applyColorMap(np.linspace(225, 45, 64).astype(np.uint8), cv2.COLORMAP_TURBO).reshape(-1, 3)

Point = tuple[int, int]


def colours(values: np.ndarray) -> np.ndarray:
    """0..1 -> BGR [N, 3]."""
    return np.asarray(PALETTE[(values.clip(0, 1) * (len(PALETTE) - 1)).astype(int)])


def fixed_point(points: np.ndarray) -> list[Point]:
    """Pixels [N, 2] as OpenCV's drawing functions take them with `SHIFT`."""
    return [(x, y) for x, y in np.rint(points * (1 << SHIFT)).astype(int).tolist()]


def write_text(canvas: np.ndarray, text: str, origin: Point, colour: tuple[int, int, int] = WHITE) -> None:
    """`origin` is the left end of the baseline."""
    cv2.putText(canvas, text, origin, FONT, FONT_SCALE, colour, 1, cv2.LINE_AA)


def text_width(text: str) -> int:
    """In pixels, as `write_text` draws it."""
    return int(cv2.getTextSize(text, FONT, FONT_SCALE, 1)[0][0])


def _canvas(grey: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.convertScaleAbs(grey, alpha=0.75), cv2.COLOR_GRAY2BGR)


def _dot(canvas: np.ndarray, point: Point, colour: list[int], radius: float) -> None:
    cv2.circle(canvas, point, int(radius * (1 << SHIFT)), colour, -1, cv2.LINE_AA, SHIFT)


def _caption(canvas: np.ndarray, text: str, low: str, high: str) -> None:
    """A bar over the picture's foot, with the text and the colours' key."""
    bar = canvas[-BAR_HEIGHT:]
    bar //= 4
    write_text(bar, text, (6, 16))
    width = bar.shape[1]
    if width >= 480 and len(bar) == BAR_HEIGHT:
        bar[7:16, width - 110 : width - 110 + len(PALETTE)] = PALETTE
        write_text(bar, low, (width - 116 - text_width(low), 16))
        write_text(bar, high, (width - 40, 16))


def _draw_matches(canvas: np.ndarray, matches: Matches, offset: int, every: int) -> np.ndarray:
    """The current image starts `offset` pixels to the right. Only every so many matches get a line."""
    starts = fixed_point(matches.points0)
    ends = fixed_point(matches.points1 + np.array([offset, 0]))
    for index, colour in enumerate(colours(matches.scores).tolist()):
        if index % every == 0:
            cv2.line(canvas, starts[index], ends[index], colour, 1, cv2.LINE_AA, SHIFT)
        if offset:
            _dot(canvas, starts[index], colour, 1.8)
        _dot(canvas, ends[index], colour, 1.8)
    _caption(canvas, f"{len(matches)} matches", "score 0", "1")
    return canvas


def draw_pair(grey0: np.ndarray, grey1: np.ndarray, matches: Matches) -> np.ndarray:
    """Both images side by side. Every match has its dots, and some have a line."""
    height = max(len(grey0), len(grey1))
    canvas = _canvas(np.hstack([np.pad(grey, ((0, height - len(grey)), (0, 0))) for grey in (grey0, grey1)]))
    return _draw_matches(canvas, matches, grey0.shape[1], 1 + len(matches) // MAX_LINES)


def draw_motion(grey: np.ndarray, matches: Matches) -> np.ndarray:
    """The current image, with a line to where each match was."""
    return _draw_matches(_canvas(grey), matches, 0, 1)


def _describe(tracks: Tracks) -> str:
    parts = [f"{len(tracks)} tracks"]
    if tracks.has_depth.any():
        parts.append(f"{tracks.has_depth.sum()} with depth")
    if tracks.is_keyframe:
        parts.append("keyframe")
    return ", ".join(parts)


class TrackPainter:
    """Draws each frame's tracks. It remembers the last few frames, for the trails."""

    def __init__(self) -> None:
        self._trails: dict[int, deque[Point]] = {}

    def draw(self, grey: np.ndarray, tracks: Tracks) -> np.ndarray:
        """The image with each track's trail, coloured by its age."""
        canvas = _canvas(grey)
        ids = tracks.ids.tolist()
        self._trails = {key: self._trails.get(key) or deque(maxlen=TRAIL) for key in ids}
        age_colours = colours(tracks.ages / OLD).tolist()
        for key, point, colour in zip(ids, fixed_point(tracks.points), age_colours, strict=True):
            trail = self._trails[key]
            trail.append(point)
            cv2.polylines(canvas, [np.array(trail, np.int32)], False, colour, 1, cv2.LINE_AA, SHIFT)
            _dot(canvas, point, colour, 2.8)
        _caption(canvas, _describe(tracks), "age 0", f"{OLD}+")
        return canvas

    def draw_with_matches(self, grey: np.ndarray, tracks: Tracks) -> np.ndarray:
        """Matches on the left, tracks on the right."""
        assert tracks.matches is not None
        return np.hstack([draw_motion(grey, tracks.matches), self.draw(grey, tracks)])
