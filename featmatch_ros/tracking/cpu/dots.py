"""Counts the small bright spots in patches of an image, for the emitter's check."""

import numpy as np

from featmatch_ros.compiled import compiled, entry, native
from featmatch_ros.tracking.config import EmitterTuning
from featmatch_ros.tracking.cpu.predict import IMAGE
from featmatch_ros.tracking.emitter import GRID, RADIUS, Look, patch_layout

_SQUARE = [(y - RADIUS, x - RADIUS) for y, x in np.ndindex(2 * RADIUS + 1, 2 * RADIUS + 1)]
# Each pixel that a dot must not be below: its offsets y and x, and 1 if by the dot's height.
AROUND = np.array(
    [(y, x, 0) for y, x in _SQUARE if y * y + x * x <= 2]
    + [(y, x, 1) for y, x in _SQUARE if (RADIUS - 1) ** 2 < y * y + x * x <= RADIUS**2]
)


def look_at(grey: np.ndarray, tuning: EmitterTuning) -> Look:
    """The image must have `min_side`."""
    layout = patch_layout(grey.shape, tuning)
    dots, brightness = native(count_dots)(np.ascontiguousarray(grey), *layout, tuning.dot_height)
    return Look(dots.tolist(), brightness)


@entry(IMAGE, 1, 1, 1)
def count_dots(grey: np.ndarray, step: int, side: int, height: int) -> tuple[np.ndarray, float]:
    """A `Look` from patches of every `step`-th pixel. A dot is a peak that is `height` above its ring."""
    counts, total, area = np.zeros(GRID[0] * GRID[1], np.int64), 0, side * side
    patch, across = np.zeros(area + 2, np.int16), np.zeros(area + 2 * side, np.int16)
    smooth, peaks = np.zeros(area, np.int16), np.zeros(area + 8 - area % 8, np.uint8)
    middle, below = across[side:], across[2 * side :]
    for index in range(len(counts)):
        top = (2 * (index // GRID[1]) + 1) * grey.shape[0] // (2 * GRID[0]) - step * (side // 2)
        left = (2 * (index % GRID[1]) + 1) * grey.shape[1] // (2 * GRID[1]) - step * (side // 2)
        for y in range(side):
            row = top + y * step
            if step == 1:  # with unsigned indices, this becomes vector code
                for x in range(side):
                    patch[np.uint64(y * side + x)] = grey[row, np.uint64(left + x)]
            else:
                for x in range(side):
                    patch[np.uint64(y * side + x)] = grey[row, np.uint64(left + x * step)]
        for i in range(area):
            across[i] = patch[i] + 2 * patch[i + 1] + patch[i + 2]
        for i in range(area):
            smooth[i] = np.int16(across[i] + 2 * middle[i] + below[i] + 8) >> 4
        for i in range(0, area, 16):
            total += 16 * patch[i]
        counts[index] = _dots_in(smooth, side, height, peaks)
    return counts, total / (len(counts) * area) + 1


@compiled
def _dots_in(smooth: np.ndarray, side: int, height: int, peaks: np.ndarray) -> int:
    """Of a flat patch, whose last two rows and columns are void. A few neighbours rule most pixels out."""
    start, inner = RADIUS * (side + 1), side - 2 - 2 * RADIUS
    centre, next_one, last = smooth[start:], smooth[start + 1 :], smooth[start - 1 :]
    up, down = smooth[start - RADIUS * side :], smooth[start + RADIUS * side :]
    before, after = smooth[start - RADIUS :], smooth[start + RADIUS :]
    for i in range(inner * side):
        around = np.int16(max(up[i], down[i], before[i], after[i]) + height)
        peaks[i] = centre[i] >= max(around, next_one[i], last[i])
    count, words = 0, peaks.view(np.uint64)
    for word in range(len(words)):
        for i in range(8 * word, 8 * word + 8 if words[word] else 0):
            is_dot = peaks[i] > 0 and i % side < inner
            for k in range(len(AROUND) if is_dot else 0):
                if centre[i] - smooth[start + i + AROUND[k, 0] * side + AROUND[k, 1]] < AROUND[k, 2] * height:
                    is_dot = False
                    break
            count += is_dot
    return count
