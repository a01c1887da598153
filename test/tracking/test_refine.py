"""`refine_matches`, against the exact positions in the rendered room."""

import numpy as np
import pytest

from featmatch_ros import Matcher, Tracker
from featmatch_ros.demo import scene
from featmatch_ros.sensors.frame import HeadImages
from featmatch_ros.tracking.backend import Refinement
from featmatch_ros.tracking.cpu.backend import CpuBackend
from featmatch_ros.tracking.guide import Guide
from featmatch_ros.tracking.state import Picture
from support.images import pairs_of, room, shifted
from support.steps import CONFIG
from support.tracking import matches_between

CAMERA = scene.stereo_rig(640, 400)[0]  # `fast` sees it at half the size


def frame(index):
    return room(640, 400, index / 10)


def median_error(points0, points1, first=0, second=1):
    exact = scene.transfer(points0, CAMERA, scene.walk(first / 10), scene.walk(second / 10))
    return np.median(np.hypot(*(exact - points1).T))


@pytest.fixture
def switch(base):
    yield lambda on: base.configure(refine_matches=on)
    base.configure(refine_matches=True)


def test_points_become_exact_and_the_indices_and_keypoints_stay(matcher, switch):
    refined = matcher.match(frame(0), frame(1))
    switch(False)
    plain = matcher.match(frame(0), frame(1))
    assert np.array_equal(refined.matches, plain.matches)
    assert np.array_equal(pairs_of(refined), np.hstack([plain.points0, plain.points1]))
    assert median_error(refined.points0, refined.points1) < 0.1
    assert median_error(plain.points0, plain.points1) > 0.3


def test_push_keeps_its_own_copy_of_a_buffer_that_the_caller_uses_again(base):
    buffer = np.dstack([frame(0)] * 3)
    with Matcher(share=base) as matcher:
        matcher.push(buffer)
        matcher.match(room(), room(seconds=0.1))
        buffer[...] = frame(1)[..., None]
        result = matcher.push(buffer)
    assert median_error(result.points0, result.points1) < 0.1


def test_a_rolled_pair_is_refined_too(matcher):
    result = matcher.match(frame(0), np.rot90(frame(1)))
    x, y = result.points1.T
    assert median_error(result.points0, np.column_stack([639 - y, x])) < 0.1


def test_stored_features_have_no_image_and_keep_their_keypoints(matcher):
    matcher.match(frame(0), frame(1))
    for pair in ((matcher.extract(frame(0)), frame(1)), (frame(0), matcher.extract(frame(1)))):
        result = matcher.match(*pair)
        assert len(result) > 100
        assert np.array_equal(result.points1, pairs_of(result)[:, 2:])


def test_a_match_that_cannot_be_aligned_keeps_its_keypoint(base):
    before, after = (image.copy() for image in shifted(320, 240, 5, 3))
    before[:, :100] = after[:, :100] = 90
    starts = np.mgrid[30:300:20, 30:220:20].reshape(2, -1).T.astype(np.float32)
    ends = starts - np.float32([4.4, 3.5])
    ends[-1] -= 30  # a wrong match
    job = Refinement(
        Picture(before), Picture(after), Guide(matches_between(starts, ends)), 0.1, 4, base.config
    )
    with Tracker(share=base) as tracker, tracker._networks.turn():
        points = tracker._backend.refine(job)()
    is_blank = starts[:, 0] < 80
    assert np.array_equal(points[is_blank], ends[is_blank])
    assert np.array_equal(points[-1], ends[-1])
    assert np.median(np.hypot(*(starts - (5, 3) - points)[starts[:, 0] > 120].T)) < 0.03
    assert (np.hypot(*(points - CpuBackend().refine(job)()).T) < 0.1).mean() > 0.95


def errors_of(arithmetic, before, after, starts):
    """Of coarse matches, once refined, where the scene has moved by (-5, -3)."""
    ends = starts - np.random.default_rng(0).normal((5, 3), 1, starts.shape).astype(np.float32)
    guide = Guide(matches_between(starts, ends))
    job = Refinement(Picture(before), Picture(after), guide, 0.1, 8, CONFIG)
    return np.hypot(*(starts - (5, 3) - arithmetic.refine(job)()).T)


def test_a_nearer_object_at_the_edge_of_the_window_does_not_drag_the_point(arithmetic):
    before, after = (image.copy() for image in shifted(320, 240, 5, 3))
    starts = np.mgrid[40:300:40, 30:220:20].reshape(2, -1).T.astype(np.float32)
    for x in range(45, 300, 40):  # posts in a quarter of each window, which move two pixels further up
        after[:-5, x - 5 : x + 3] = before[5:, x : x + 8]
    assert np.median(errors_of(arithmetic, before, after, starts)) < 0.1


def test_light_that_changes_unevenly_does_not_move_the_point(arithmetic):
    before, after = (image // 2 for image in shifted(320, 240, 5, 3))
    glare = 40 * (np.arange(320) // 80 % 2).astype(np.uint8) * (np.arange(240) < 100)[:, None]
    starts = np.mgrid[20:300:40, 30:220:25].reshape(2, -1).T.astype(np.float32)
    errors = errors_of(arithmetic, before, after + glare, starts)
    assert np.median(errors[(starts[:, 0] // 80 % 2 == 1) & (starts[:, 1] < 90)]) < 0.03


@pytest.mark.parametrize("reference", ["previous", "keyframe"])
def test_a_trackers_matches_are_refined_and_its_tracks_do_not_depend_on_that(base, switch, reference):
    last = []
    base.configure(reference=reference)
    try:
        for on in (True, False):
            switch(on)
            with Tracker(CAMERA, share=base) as tracker:
                results = [tracker.update(frame(index / 4), index) for index in range(3)]
            last.append(results[-1])
    finally:
        base.configure(reference="previous")
    assert not results[1].is_keyframe
    matches, first = last[0].matches, 0 if reference == "keyframe" else 1 / 4
    assert median_error(matches.points0, matches.points1, first, 2 / 4) < 0.1
    assert last[1].matches.refined is None
    assert np.array_equal(last[0].points, last[1].points)


def test_a_frame_that_is_only_matched_is_refined(base):
    with Tracker(share=base) as tracker:
        for index in range(2):
            tracker.submit(HeadImages(frame(index)), index, tracks=False)
            matches, _ = tracker.collect()
    assert median_error(matches.points0, matches.points1) < 0.1
