import numpy as np
import pytest

from featmatch_ros.tracking.config import VoteTuning
from featmatch_ros.tracking.cpu.voters import vote
from featmatch_ros.tracking.state import HISTORY, Motion

RANDOM = np.random.default_rng(0)
SCENE = RANDOM.uniform((0, 0), (600, 300), (80, 2))
BODY = RANDOM.uniform((0, 320), (600, 400), (120, 2))  # more tracks, in a fifth of the view
LOWER_HALF = SCENE + np.array([0, 300])


def voted(resting, depths=(0, 0), frames=1):
    """The vote between SCENE, which moves, and the points that rest. Each group has one of the `depths`."""
    counts = len(SCENE), len(resting)
    now, flow = np.vstack([SCENE, resting]), np.repeat([[5, 0], [0, 0]], counts, 0)
    history = now[:, None] - flow[:, None] * np.arange(1.0, HISTORY + 1)[:, None]
    history[:, frames:] = np.nan
    motion = Motion(now, history, np.zeros(len(now), int), np.repeat(depths, counts))
    voters, still, _ = vote(motion, None, 1.0, VoteTuning())
    return voters[: len(SCENE)].mean(), voters[len(SCENE) :].mean(), still


def test_votes_go_by_area_and_not_by_texture():
    assert voted(BODY) == (1, 0, False)


@pytest.mark.parametrize(
    ("depths", "expected"), [((9, 2), (1, 0, False)), ((2, 9), (0, 1, True)), ((0, 0), (1, 1, False))]
)
def test_of_two_equal_groups_the_farther_is_the_scene(depths, expected):
    assert voted(LOWER_HALF, depths) == expected


def test_what_has_rested_while_the_camera_moved_has_no_vote_however_large():
    everywhere = RANDOM.uniform((0, 300), (600, 900), (160, 2))
    assert voted(everywhere) == (0, 1, True)
    assert voted(everywhere, frames=2) == (1, 0, False)
