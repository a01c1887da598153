"""Least squares over a pose graph, by Gauss-Newton on SciPy's sparse LU.

An edge that measured Z between the poses A and B has the residual r = log(Z^-1 A^-1 B). With steps a and b
along the poses' own axes, it changes by about b - Ad(B^-1 A) a.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from featmatch_ros.places.batches import adjoints, inverses, motions_of, transforms_of

MAX_ITERATIONS = 15
TRUSTING_ITERATIONS = 2  # a long loop's residual is huge until the way round it has given
CAUCHY = 12.6  # the chi-square at which a loop's weight is halved: 95% of true ones are below
SETTLED = 0.01  # the chi-square that a step gains, below which it is the last


class Constraints(NamedTuple):
    """The edges of a connected graph."""

    ends: np.ndarray  # [E, 2], indices of the poses
    transforms: np.ndarray  # [E, 4, 4]
    covariances: np.ndarray  # [E, 6, 6]
    is_robust: np.ndarray  # [E]: it may be false
    is_new: np.ndarray  # [E]: the poses have not yet been fitted to it


def _step(
    poses: np.ndarray, edges: Constraints, whitening: np.ndarray, is_robust: np.ndarray
) -> tuple[np.ndarray, float]:
    """The motions [N - 1, 6] of all poses but the first, and the chi-square that they should gain."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    motions = inverses(poses[edges.ends[:, 0]]) @ poses[edges.ends[:, 1]]
    errors = inverses(edges.transforms) @ motions
    residuals = np.einsum("nij,nj->ni", whitening, motions_of(errors))
    scales = np.where(is_robust, (1 + np.square(residuals).sum(1) / CAUCHY) ** -0.5, 1.0)
    by_second = whitening * scales[:, None, None]
    by_second[:, :, :3] = by_second[:, :, :3] @ errors[:, :3, :3]
    blocks = np.stack([-by_second @ adjoints(inverses(motions)), by_second], 1).reshape(-1, 6, 6)
    layout = blocks, edges.ends.ravel(), np.arange(0, len(blocks) + 1, 2)
    jacobian = sparse.bsr_matrix(layout, shape=(6 * len(errors), 6 * len(poses)))
    transposed = jacobian.T
    normal = (transposed @ jacobian).tocsc()[6:, 6:]
    gradient = (transposed @ (residuals * scales[:, None]).ravel())[6:]
    factors = splu(normal, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    step = -factors.solve(gradient)
    return step.reshape(-1, 6), float(-(step * gradient).sum())


def optimised(poses: np.ndarray, edges: Constraints, pause: Callable[[], None]) -> np.ndarray:
    """The poses [N, 4, 4] that fit the edges best. The first stays. `pause` is called between iterations."""
    poses = poses.copy()
    whitening = np.linalg.inv(np.linalg.cholesky(edges.covariances))
    for iteration in range(MAX_ITERATIONS):
        pause()
        is_trusting = iteration < TRUSTING_ITERATIONS and bool(edges.is_new.any())
        step, gain = _step(poses, edges, whitening, edges.is_robust & ~(edges.is_new & is_trusting))
        poses[1:] = poses[1:] @ transforms_of(step)
        if gain < SETTLED and not is_trusting:
            break
    return poses
