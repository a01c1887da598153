"""How fast memory grows, from readings of which a few are far off."""

import numpy as np


def median_slope(x: np.ndarray, y: np.ndarray) -> float:
    """Theil and Sen's slope: the median over all pairs of readings. No two `x` may be equal."""
    first, second = np.triu_indices(len(x), 1)
    return float(np.median((y[second] - y[first]) / (x[second] - x[first])))
