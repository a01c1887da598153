"""Between `submit` and `collect`, nothing that uses the same networks may spoil the frame."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from featmatch_ros import InputError, Matcher, Tracker
from featmatch_ros.sensors.clock import SECOND
from featmatch_ros.sensors.frame import HeadImages
from support.rigs import PINHOLE, RIGS, image, shot
from support.tracking import assert_same_tracks

CAMERAS = RIGS["rectified"]


def pair(n):
    return HeadImages(image(n), shot(n, side=1)[0])


def on_another_thread(call):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(call).result()


def another_head(tracker):
    other = Tracker(share=tracker)
    other.submit(pair(7), None)
    assert len(other.collect()[1]) == 120


INTRUDERS = {
    "nothing": lambda _: None,
    "another head": another_head,
    "a matcher": lambda tracker: Matcher(share=tracker).match(image(7), image(8)),
    "another thread": lambda tracker: on_another_thread(lambda: tracker.update(image(2), 2)),
    "calibrate": lambda tracker: tracker.calibrate(None),
    "reset": Tracker.reset,
    "close": Tracker.close,
}


@pytest.fixture(scope="module")
def expected(base):
    with Tracker(*CAMERAS, share=base) as tracker:
        return [tracker.update(image(n), n, pair(n).right) for n in range(2)][-1]


@pytest.mark.parametrize("intruder", INTRUDERS)
def test_any_other_use_of_the_networks_first_finishes_the_frame(base, expected, intruder):
    with Tracker(*CAMERAS, share=base) as tracker:
        tracker.update(image(0), 0, pair(0).right)
        tracker.submit(pair(1), SECOND)
        INTRUDERS[intruder](tracker)
        matches, tracks = tracker.collect()
        assert matches is tracks.matches
        assert_same_tracks(tracks, expected)
        with pytest.raises(InputError, match="no frame has been submitted"):
            tracker.collect()


def test_a_frame_outlasts_the_owner_of_the_networks(backend):
    with Matcher(model="builtin", backend=backend, preset="fast", max_tracks=120) as owner:
        tracker = Tracker(share=owner)
        tracker.submit(pair(0), None)
    assert tracker.collect()[1].has_right.sum() > 80


def test_an_error_in_the_frame_is_raised_by_its_collect_and_spares_the_intruder(base, matcher):
    tracker = Tracker(PINHOLE, share=base)
    tracker.update(image(0))
    tracker.submit(HeadImages(np.ascontiguousarray(image(0)[::-1])), None, predict=lambda _: 1 / 0)
    assert len(matcher.match(image(0), image(1))) > 50
    with pytest.raises(ZeroDivisionError):
        tracker.collect()
    assert tracker.update(image(1)).ages.sum() > 100


def test_threads_that_update_one_tracker_each_get_their_own_frame(base, matcher):
    with Tracker(share=base) as tracker, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: tracker.update(image(n)), range(8)))
    assert len({tracks.stamp_ns for tracks in results}) == 8
    for n, tracks in enumerate(results):
        assert np.array_equal(tracks.matches.keypoints1, matcher.extract(image(n)).keypoints)
