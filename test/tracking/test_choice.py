"""The networks run where optical flow fails, or for whoever asks, and asking changes no track."""

import numpy as np
import pytest

from featmatch_ros import FrontEnd
from featmatch_ros.matching.networks import Networks
from support.rigs import PINHOLE, RIGS, image, shot

BLACK = np.zeros((240, 320), np.uint8)


@pytest.fixture
def run(base, monkeypatch):
    extracted, extract = [], Networks.extract
    monkeypatch.setattr(Networks, "extract", lambda *given: extracted.append(1) or extract(*given))

    def run(cameras, frames, asked=()):
        """Each frame's tracks, and how many images it has extracted."""
        results, counts = [], []
        with FrontEnd(cameras, odometry=False, share=base) as front_end:
            for n, images in enumerate(frames):
                extracted.clear()
                results.append(front_end.update(images, n / 10, matches=n in asked).tracks[0])
                counts.append(len(extracted))
        return results, counts

    return run


def pair(n):
    return [image(n), shot(n, side=1)[0]]


def test_ordinary_frames_run_no_network(run):
    results, counts = run(RIGS["rectified"], [pair(n) for n in range(7)])
    assert counts == [2, 1, 0, 0, 0, 0, 0]
    assert results[-1].matches is None
    assert np.count_nonzero(results[-1].has_depth & (results[-1].ages == 6)) > 70


def test_a_rig_that_stands_in_a_simulator_runs_none_either_and_keeps_its_tracks(run):
    results, counts = run(RIGS["rectified"], [pair(n) for n in (0, 1, 2, 2, 2, 2, 3)])
    assert counts == [2, 1, 0, 0, 0, 0, 0]
    before, after = results[2], results[5]
    _, rows, others = np.intersect1d(before.ids, after.ids, return_indices=True)
    assert len(rows) > 0.95 * len(before)
    assert np.array_equal(after.points[others], before.points[rows])
    assert after.has_depth.sum() > 0.95 * before.has_depth.sum()


def test_the_networks_take_over_at_a_leap_and_stay_for_a_few_frames(run):
    results, counts = run([PINHOLE], [[image(n)] for n in (0, 1, 2, 3, *range(15, 21))])
    assert counts == [1, 1, 0, 0, 2, 1, 1, 1, 0, 0]
    assert np.count_nonzero(results[4].ages == 4) > 50


def test_the_right_image_gets_them_only_where_flow_finds_too_little_or_has_no_disparities_to_go_on(run):
    frames = [pair(n) for n in range(6)]
    frames[3][1] = BLACK
    results, counts = run(RIGS["rectified"], frames)
    assert counts[2:] == [0, 2, 2, 0]
    assert results[-1].has_depth.sum() > 80


def test_who_asks_for_matches_changes_no_track(run, matcher):
    frames = [pair(n) for n in (0, 1, 2, 3, 4, *range(15, 21))]
    frames[8][1] = BLACK
    unasked, _ = run(RIGS["rectified"], frames)
    for asked in (range(len(frames)), (3, 5, 8, 10)):
        results, _ = run(RIGS["rectified"], frames, asked)
        for tracks, expected in zip(results, unasked, strict=True):
            for name in ("ids", "points", "depths", "is_keyframe"):
                assert np.array_equal(getattr(tracks, name), getattr(expected, name))
        assert np.array_equal(results[3].matches.matches, matcher.match(image(2), image(3)).matches)


def test_two_dark_images_are_not_taken_for_one_and_the_same(run):
    results, _ = run(RIGS["rectified"], [pair(0), pair(1), [BLACK, BLACK]])
    assert results[-1].stereo_fault is None
