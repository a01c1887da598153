"""What a camera measures of a landmark, and the Jacobians of that.

A ray m = (x, y, 1) with the inverse depth rho appears, in a camera (R, t) away, at

    q = R m + rho t,    p = (q_x, q_y) / q_z,    rho' = rho / q_z

That holds from the keyframe to the left camera, and from the left camera to the right. As rho varies, p runs
along the epipolar line, in the direction d = (t_xy - p t_z) / q_z. So each residual is split into a part
along that line, which the depth may absorb, and a part across it. Inverse depth has the same noise near and
far, so a far point fixes the rotation and counts for little in the translation.

A rolling shutter takes the row at height y after a further rotation of y times the skew.

The work is split into several short loops, since one that fills many rows does not become vector code.
"""

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.compiled import compiled
from featmatch_ros.odometry.landmarks import PIXELS, RAY_X, RAY_Y, RIGHT_X, RIGHT_Y, X, Y

MIN_DEPTH_RATIO = 0.05  # q_z; a landmark is not followed to the camera's own plane
# The columns of `Rows`: a residual, its Jacobian by the camera's pose, and three more.
RESIDUAL, POSE, FURTHER, COLUMNS = 0, 1, 7, 10


class Rows(NamedTuple):
    """N observations in pixels: first the N rows along their epipolar lines, and then the N across."""

    columns: np.ndarray  # [COLUMNS, 2 N]
    by_depth: np.ndarray  # [N]: the Jacobian of a row along its line


@compiled
def _fill_by_pose(columns: np.ndarray, lines: np.ndarray, depths: np.ndarray) -> None:
    """The Jacobian of (u, v) . p by a small motion of the camera along its own axes, and that of (-v, u) . p.

    `lines` [4, N] holds p and (u, v), and `depths` [N] rho'.

        dp/dt = [-rho, 0, x rho]      dp/dr = [x y,      -1 - x^2,  y]
                [0, -rho, y rho]              [1 + y^2,  -x y,     -x]
    """
    count = len(depths)
    for half in range(2):
        for i in range(count):
            x, y, rho = lines[0, i], lines[1, i], depths[i]
            u, v = (1 - 2 * half) * lines[2 + half, i], lines[3 - half, i]
            radial, row = u * x + v * y, np.uint64(half * count + i)
            columns[POSE, row], columns[POSE + 3, row] = -u * rho, v + radial * y
            columns[POSE + 1, row], columns[POSE + 4, row] = -v * rho, -u - radial * x
            columns[POSE + 2, row], columns[POSE + 5, row] = radial * rho, u * y - v * x


@compiled
def _project(
    transform: np.ndarray, xs: np.ndarray, ys: np.ndarray, depths: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For N rays: p and the direction of d as [4, N], the length of d, and 1 / q_z. d is in pixels."""
    count = len(depths)
    lines, lengths, shrinks = np.empty((4, count)), np.empty(count), np.empty(count)
    xx, xy, xz, tx = transform[0, 0], transform[0, 1], transform[0, 2], transform[0, 3]
    yx, yy, yz, ty = transform[1, 0], transform[1, 1], transform[1, 2], transform[1, 3]
    zx, zy, zz, tz = transform[2, 0], transform[2, 1], transform[2, 2], transform[2, 3]
    for i in range(count):
        mx, my, rho = xs[i], ys[i], depths[i]
        shrink = 1.0 / max(zx * mx + zy * my + zz + tz * rho, MIN_DEPTH_RATIO)
        x, y = (xx * mx + xy * my + xz + tx * rho) * shrink, (yx * mx + yy * my + yz + ty * rho) * shrink
        dx, dy = (tx - x * tz) * shrink + 1e-12, (ty - y * tz) * shrink
        length = math.sqrt(dx * dx + dy * dy)
        unit = pixels[i] / length
        lengths[i], shrinks[i] = pixels[i] * length, shrink
        lines[0, i], lines[1, i], lines[2, i], lines[3, i] = x, y, unit * dx, unit * dy
    return lines, lengths, shrinks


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
    count = len(depths)
    lines, by_depth, shrinks = _project(
        camera_from_keyframe, known[RAY_X], known[RAY_Y], depths, seen[PIXELS]
    )
    columns, moved = np.empty((COLUMNS, 2 * count)), np.empty((5, count))
    skew_x, skew_y, skew_z, tz = skew[0], skew[1], skew[2], camera_from_keyframe[2, 3]
    for i in range(count):
        x, y = deskewed(seen[X, i], seen[Y, i], skew_x, skew_y, skew_z)
        dx, dy, u, v = x - lines[0, i], y - lines[1, i], lines[2, i], lines[3, i]
        columns[RESIDUAL, i], columns[RESIDUAL, np.uint64(count + i)] = u * dx + v * dy, u * dy - v * dx
    for i in range(count):
        change = slack[i] * by_depth[i] * columns[RESIDUAL, i] / (1.0 + slack[i] * by_depth[i] ** 2)
        moved[1, i] = (1.0 - depths[i] * shrinks[i] * tz) * shrinks[i]
        moved[0, i] = depths[i] * shrinks[i] + moved[1, i] * change
        along = change * by_depth[i] / seen[PIXELS, i] ** 2
        lines[0, i] += lines[2, i] * along
        lines[1, i] += lines[3, i] * along
    for i in range(count):
        rho = moved[0, i]
        moved[2, i], moved[3, i], moved[4, i] = rho * rho, rho * lines[1, i], -rho * lines[0, i]
    _fill_by_pose(columns, lines, moved[0])
    for k in range(3):
        for i in range(count):
            across = np.uint64(count + i)
            columns[FURTHER + k, i] = columns[POSE + 3 + k, i] * seen[Y, i]
            columns[FURTHER + k, across] = columns[POSE + 3 + k, across] * seen[Y, i]
    return Rows(columns, by_depth), moved


@compiled
def triangulated(seen: np.ndarray, right_from_left: np.ndarray, near: float) -> np.ndarray:
    """The inverse depths [N] that the right camera gives, by one step from `near`."""
    depths = np.full(seen.shape[1], near)
    lines, by_depth, _ = _project(right_from_left, seen[X], seen[Y], depths, seen[PIXELS])
    for i in range(len(depths)):
        dx, dy = seen[RIGHT_X, i] - lines[0, i], seen[RIGHT_Y, i] - lines[1, i]
        depths[i] += (lines[2, i] * dx + lines[3, i] * dy) / by_depth[i]
    return depths


@compiled
def right_rows(seen: np.ndarray, right_from_left: np.ndarray, moved: np.ndarray) -> Rows:
    """The right camera's residuals. Its match starts from the left track, whose noise is thus not in it.

    `moved` is that of `left_rows`. The further columns are the left camera's t_z, r_x and r_y.
    """
    count = seen.shape[1]
    lines, by_depth, depths = _project(right_from_left, seen[X], seen[Y], moved[0], seen[PIXELS])
    columns = np.empty((COLUMNS, 2 * count))
    for i in range(count):
        dx, dy = seen[RIGHT_X, i] - lines[0, i], seen[RIGHT_Y, i] - lines[1, i]
        u, v = lines[2, i], lines[3, i]
        columns[RESIDUAL, i], columns[RESIDUAL, np.uint64(count + i)] = u * dx + v * dy, u * dy - v * dx
    for k in range(3):
        for i in range(count):
            columns[FURTHER + k, i] = by_depth[i] * moved[2 + k, i]
            columns[FURTHER + k, np.uint64(count + i)] = 0.0
    for i in range(count):
        depths[i] *= moved[0, i]
        by_depth[i] *= moved[1, i]
    _fill_by_pose(columns, lines, depths)
    return Rows(columns, by_depth)
