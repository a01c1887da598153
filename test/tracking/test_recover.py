from functools import partial

import numpy as np
import pytest

from featmatch_ros.demo import scene
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.recover import Recovery
from featmatch_ros.tracking.state import NO_TRACKS, Followed
from support.rigs import PINHOLE, image, pose
from support.tracking import corners, distances, follow, tracked_frame, true_matches

POINTS = corners(image(0), 100)


def into_frame_3(arithmetic, source):
    return follow(arithmetic, source, tracked_frame(image(3), 3), true_matches(0, 3))


@pytest.mark.parametrize("blurred", [False, True], ids=["from the last frame", "from the keyframe"])
def test_missing_tracks_return_once_each_and_the_search_ends(arithmetic, blurred):
    recovery, sharp = Recovery(TrackerConfig()), tracked_frame(image(0), 0, POINTS)
    last = tracked_frame(np.full_like(image(0), 90), 1, POINTS) if blurred else sharp
    recovery.note_loss(last, sharp, 100, 20)
    tracks = recovery.restore(
        into_frame_3(arithmetic, sharp).tracks.select(np.arange(20)), partial(into_frame_3, arithmetic)
    )
    assert len(set(tracks.ids)) == tracks.size > 75
    assert (
        np.median(distances(tracks.points, scene.transfer(POINTS[tracks.ids], PINHOLE, pose(0), pose(3))))
        < 0.2
    )
    assert not recovery.frames


def test_the_usual_wear_starts_no_search():
    recovery = Recovery(TrackerConfig())
    recovery.note_loss(tracked_frame(image(0), 0, POINTS), None, 100, 75)
    assert not recovery.frames


def test_a_growing_occlusion_keeps_the_frame_that_saw_everything_for_30_frames():
    recovery = Recovery(TrackerConfig())
    whole, half = (tracked_frame(image(0), 0, POINTS[:count]) for count in (100, 50))
    for frame in (whole, half):
        frame.tracks.ages[:] = 3
        recovery.note_loss(frame, None, frame.tracks.size, frame.tracks.size // 2)
    for _ in range(30 + 1):
        assert recovery.frames == [whole]
        recovery.restore(NO_TRACKS, lambda _: Followed(NO_TRACKS, 100, NO_TRACKS))
    assert not recovery.frames
