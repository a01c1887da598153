"""What a camera measures of a landmark, and the Jacobians of that.

A ray m = (x, y, 1) with the inverse depth rho appears, in a camera (R, t) away, at

    q = R m + rho t,    p = (q_x, q_y) / q_z,    rho' = rho / q_z

That holds from the keyframe to the left camera, and from the left camera to the right. As rho varies, p runs
along the epipolar line, in the direction d = (t_xy - p t_z) / q_z. So each residual is split into a part
along that line, which the depth may absorb, and a part across it. Inverse depth has the same noise near and
far, so a far point fixes the rotation and counts for little in the translation.

A rolling shutter takes the row at height y after a further rotation of y times the skew.
"""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.odometry.landmarks import PIXELS, RAY_X, RAY_Y, RIGHT_X, RIGHT_Y, X, Y

MIN_DEPTH_RATIO = 0.05  # q_z; a landmark is not followed to the camera's own plane
# The columns of `Rows`: a residual, its Jacobian by the camera's pose, and three more.
RESIDUAL, POSE, FURTHER, COLUMNS = 0, 1, 7, 10

Six = tuple[float, float, float, float, float, float]


class Rows(NamedTuple):
    """N observations in pixels: first the N rows along their epipolar lines, and then the N across."""

    columns: np.ndarray  # [COLUMNS, 2 N]
    by_depth: np.ndarray  # [N]: the Jacobian of a row along its line


@compiled
def by_pose(x: float, y: float, rho: float, u: float, v: float) -> Six:
    """The Jacobian of (u, v) . p by a small motion of the camera along its own axes, at p and rho'.

    dp/dt = [-rho, 0, x rho]      dp/dr = [x y,      -1 - x^2,  y]
            [0, -rho, y rho]              [1 + y^2,  -x y,     -x]
    """
    radial = u * x + v * y
    return -u * rho, -v * rho, radial * rho, v + radial * y, -u - radial * x, u * y - v * x


@compiled
def deskewed(x: float, y: float, skew_x: float, skew_y: float, skew_z: float) -> tuple[float, float]:
    """Where a global shutter would have seen a point."""
    radial = y * skew_x - x * skew_y
    return x - y * (x * radial - skew_y + y * skew_z), y - y * (y * radial + skew_x - x * skew_z)


@compiled
def left_rows(
    known: np.ndarray,
    seen: np.ndarray,
    camera_from_keyframe: np.ndarray,
    skew: np.ndarray,
    depths: np.ndarray,
    slack: np.ndarray,
) -> tuple[Rows, np.ndarray]:
    """The left camera's residuals at the inverse `depths` [N], with the skew as the further columns.

    `slack` [N] is each depth's variance over the pixels'. The Jacobians are taken where that lets it move.
    It also gives rho' and its Jacobians by rho and by the pose's t_z, r_x and r_y, as [5, N].
    """
    count = seen.shape[1]
    columns, by_depth, moved = np.empty((COLUMNS, 2 * count)), np.empty(count), np.empty((5, count))
    r = camera_from_keyframe
    (xx, xy, xz, tx), (yx, yy, yz, ty) = (
        (r[0, 0], r[0, 1], r[0, 2], r[0, 3]),
        (r[1, 0], r[1, 1], r[1, 2], r[1, 3]),
    )
    zx, zy, zz, tz = r[2, 0], r[2, 1], r[2, 2], r[2, 3]
    skew_x, skew_y, skew_z = skew[0], skew[1], skew[2]
    for i in range(count):
        mx, my, rho, pixels = known[RAY_X, i], known[RAY_Y, i], depths[i], seen[PIXELS, i]
        shrink = 1.0 / max(zx * mx + zy * my + zz + tz * rho, MIN_DEPTH_RATIO)
        x, y = (xx * mx + xy * my + xz + tx * rho) * shrink, (yx * mx + yy * my + yz + ty * rho) * shrink
        dx, dy = (tx - x * tz) * shrink + 1e-12, (ty - y * tz) * shrink
        length = math.sqrt(dx * dx + dy * dy)
        u, v = pixels * dx / length, pixels * dy / length
        seen_x, seen_y = deskewed(seen[X, i], seen[Y, i], skew_x, skew_y, skew_z)
        along = u * (seen_x - x) + v * (seen_y - y)
        columns[RESIDUAL, i] = along
        columns[RESIDUAL, count + i] = u * (seen_y - y) - v * (seen_x - x)
        by_depth[i] = pixels * length

        change = slack[i] * by_depth[i] * along / (1.0 + slack[i] * by_depth[i] ** 2)
        moved[1, i] = (1.0 - rho * shrink * tz) * shrink
        moved[0, i] = rho = rho * shrink + moved[1, i] * change
        x, y = x + dx * change, y + dy * change
        moved[2, i], moved[3, i], moved[4, i] = rho * rho, rho * y, -rho * x
        first, second = by_pose(x, y, rho, u, v), by_pose(x, y, rho, -v, u)
        for k in range(6):
            columns[POSE + k, i], columns[POSE + k, count + i] = first[k], second[k]
        for k in range(3):
            columns[FURTHER + k, i] = first[3 + k] * seen[Y, i]
            columns[FURTHER + k, count + i] = second[3 + k] * seen[Y, i]
    return Rows(columns, by_depth), moved


@compiled
def right_rows(seen: np.ndarray, right_from_left: np.ndarray, moved: np.ndarray) -> Rows:
    """The right camera's residuals. Its match starts from the left track, whose noise is thus not in it.

    `moved` is that of `left_rows`. The further columns are the left camera's t_z, r_x and r_y.
    """
    count = seen.shape[1]
    columns, by_depth = np.zeros((COLUMNS, 2 * count)), np.empty(count)
    r = right_from_left
    (xx, xy, xz, tx), (yx, yy, yz, ty) = (
        (r[0, 0], r[0, 1], r[0, 2], r[0, 3]),
        (r[1, 0], r[1, 1], r[1, 2], r[1, 3]),
    )
    zx, zy, zz, tz = r[2, 0], r[2, 1], r[2, 2], r[2, 3]
    for i in range(count):
        mx, my, rho, pixels = seen[X, i], seen[Y, i], moved[0, i], seen[PIXELS, i]
        shrink = 1.0 / max(zx * mx + zy * my + zz + tz * rho, MIN_DEPTH_RATIO)
        x, y = (xx * mx + xy * my + xz + tx * rho) * shrink, (yx * mx + yy * my + yz + ty * rho) * shrink
        dx, dy = (tx - x * tz) * shrink + 1e-12, (ty - y * tz) * shrink
        length = math.sqrt(dx * dx + dy * dy)
        u, v = pixels * dx / length, pixels * dy / length
        columns[RESIDUAL, i] = u * (seen[RIGHT_X, i] - x) + v * (seen[RIGHT_Y, i] - y)
        columns[RESIDUAL, count + i] = u * (seen[RIGHT_Y, i] - y) - v * (seen[RIGHT_X, i] - x)
        by_depth[i] = pixels * length * moved[1, i]
        first, second = by_pose(x, y, rho * shrink, u, v), by_pose(x, y, rho * shrink, -v, u)
        for k in range(6):
            columns[POSE + k, i], columns[POSE + k, count + i] = first[k], second[k]
        for k in range(3):
            columns[FURTHER + k, i] = pixels * length * moved[2 + k, i]
    return Rows(columns, by_depth)
