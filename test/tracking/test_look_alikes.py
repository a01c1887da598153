"""On tiles, the expected motion chooses among the copies, unless the images tell them apart."""

import numpy as np
import pytest

from featmatch_ros.geometry.se3 import rigid
from support.rigs import PINHOLE, image
from support.tracking import corners, follow, matches_between, tracked_frame

PERIOD, STEP, DEPTH = 40, 28, 1.0


def tiles(shift, unique):
    wall = (1 - unique) * np.tile(image(0)[100:140, 100:140], (6, 8)) + unique * image(0)
    noise = np.random.default_rng(shift).normal(0, 1.5, wall.shape)
    return (np.roll(wall, shift, 1) + noise).clip(0, 255).astype(np.uint8)


def flow_found(backend, matched, expected, by, unique=0.0):
    """The tracks' median flow, where the matches say one thing and the expected motion another."""
    source, target = (
        tracked_frame(tiles(0, unique), 1, corners(tiles(0, unique))),
        tracked_frame(tiles(STEP, unique), 2),
    )
    points, predict = source.tracks.points, None
    if by == "odometry":
        source.tracks.depths[:] = DEPTH
        motion = rigid(np.zeros(3), np.array([expected * DEPTH / PINHOLE.fx, 0, 0]))
        predict = lambda _: motion  # noqa: E731
    else:
        source.tracks.ages[:] = 1
        source.tracks.velocities[:, 0] = expected
    ends = points + np.column_stack([np.resize(matched, len(points)), np.zeros(len(points))])
    tracks = follow(backend, source, target, matches_between(points, ends), predict).tracks
    assert tracks.size > 0.7 * len(points)
    return np.median(tracks.velocities[:, 0])


@pytest.mark.parametrize("by", ["odometry", "velocities"])
@pytest.mark.parametrize(
    "matched", [[STEP - PERIOD], [STEP, STEP - PERIOD, STEP + PERIOD]], ids=["all", "some"]
)
def test_matches_that_slip_by_a_tile_are_overruled(arithmetic, matched, by):
    assert flow_found(arithmetic, matched, STEP - 2, by) == pytest.approx(STEP, abs=0.2)


@pytest.mark.parametrize("by", ["odometry", "velocities"])
def test_a_motion_that_is_a_tile_off_yields_where_the_tiles_differ(arithmetic, by):
    assert flow_found(arithmetic, [STEP], STEP - PERIOD, by, unique=0.15) == pytest.approx(STEP, abs=0.2)
