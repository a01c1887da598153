from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featmatch_ros import Camera, InputError, StaleFrameError, Tracker
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.sensors.clock import nanoseconds
from featmatch_ros.sensors.frame import HeadImages
from featmatch_ros.tracking.config import AlignTuning, TrackerConfig
from support.images import room
from support.rigs import PINHOLE, RIGS, drift, image, pose, shot

BLACK = np.zeros((240, 320), np.uint8)


def match_only(tracker, grey, stamp_ns=None):
    tracker.submit(HeadImages(grey), stamp_ns, tracks=False)
    matches, tracks = tracker.collect()
    assert tracks is None
    return matches


def run(tracker, images):
    return [tracker.update(grey, 1 + n / 10) for n, grey in enumerate(images)]


@pytest.mark.parametrize("rig", RIGS)
def test_tracks_follow_the_scene_to_a_fraction_of_a_pixel(backend, rig):
    camera = RIGS[rig][0]
    with Tracker(camera, model="builtin", backend=backend, preset="fast", max_tracks=120) as tracker:
        first, *_, before, last = run(tracker, [shot(n, rig)[0] for n in range(6)])
    errors = drift(first, last, (0, 5), camera)
    assert len(errors) > 85
    assert np.median(errors) < 0.5
    assert np.allclose(camera.project(last.undistorted), last.points, atol=0.01)
    _, then, now = np.intersect1d(before.ids, last.ids, return_indices=True)
    assert np.allclose(last.velocities[now], 10 * (last.points[now] - before.points[then]), atol=0.01)
    assert np.allclose(
        last.undistorted_velocities[now], 10 * (last.undistorted[now] - before.undistorted[then]), atol=1e-4
    )


def test_the_budget_is_spread_and_the_same_input_gives_the_same_tracks(base):
    once, again = (run(Tracker(share=base), map(image, range(3)))[-1] for _ in range(2))
    assert len(once) == 120
    assert len(np.unique(once.points // 80, axis=0)) == 12
    assert np.array_equal(once.points, again.points)
    assert not once.calibrated
    assert not once.undistorted.any()


def test_a_track_survives_where_the_detector_misses_it(base):
    tracker = Tracker(PINHOLE, share=base)
    first = tracker.update(image(0))
    base.configure(keypoint_threshold=float(first.matches.features1.scores[40]))
    try:
        second = tracker.update(image(1))
    finally:
        base.configure(keypoint_threshold=-1)
    assert len(second.matches.features1) < 60
    assert (drift(first, second, (0, 1)) < 1).sum() > 90


def test_standing_still_keeps_every_track_but_those_on_a_moving_object(base):
    frames = [image(0).copy() for _ in range(4)]
    for n, frame in enumerate(frames):
        frame[40:100, 30 + 6 * n : 100 + 6 * n] = image(20)[100:160, 100:170]
    first, *_, last = run(Tracker(PINHOLE, share=base), frames)
    on_object = (np.abs(last.points - (83, 70)) < (27, 22)).all(1)
    assert (last.ages == 3).sum() > 0.8 * len(first)
    assert not last.ages[on_object].any()
    assert np.median(np.abs(last.velocities[last.ages > 0])) < 0.1


def test_a_change_of_exposure_loses_little(base):
    first, second = run(Tracker(PINHOLE, share=base), [image(0), cv2.convertScaleAbs(image(1), alpha=0.55)])
    assert (drift(first, second, (0, 1)) < 1).sum() > 90


@pytest.mark.parametrize(
    "cover", [BLACK, np.ascontiguousarray(image(30)[::-1])], ids=["blackout", "occlusion"]
)
def test_tracks_come_back_under_their_old_ids(base, cover):
    results = run(Tracker(PINHOLE, share=base), [image(0), image(1), *[cover] * 3, image(5)])
    assert len(drift(results[1], results[3], (1, 3))) < 5
    assert (drift(results[1], results[5], (1, 5)) < 2).sum() > 70


def test_matches_can_refer_to_the_keyframe():
    with Tracker(model="builtin", backend="cpu", preset="fast", reference="keyframe") as tracker:
        results = run(tracker, map(image, range(0, 24, 2)))
    assert results[0].is_keyframe
    assert 1 < sum(tracks.is_keyframe for tracks in results) < 8
    keyframe = results[0]
    for tracks in results[1:]:
        assert np.array_equal(tracks.matches.keypoints0, keyframe.matches.keypoints1)
        keyframe = tracks if tracks.is_keyframe else keyframe


@pytest.mark.parametrize("rig", RIGS)
def test_stereo_gives_depth_and_carries_on_without_the_right_camera(base, rig):
    tracker = Tracker(*RIGS[rig], share=base)
    both, again, alone = (
        tracker.update(shot(n, rig)[0], n, shot(n, rig, 1)[0] if n < 2 else None) for n in range(3)
    )
    x, y = np.rint(both.points[both.has_depth]).astype(int).T
    assert both.has_depth.sum() > 80
    assert np.median(np.abs(both.depths[both.has_depth] / shot(0, rig)[1][y, x] - 1)) < 0.03
    assert np.count_nonzero(again.right.undistorted_velocities[:, 0]) > 70
    assert (alone.ages == 2).sum() > 90
    assert not alone.has_right.any()


def test_a_right_image_off_the_epipolar_line_gives_no_match(base):
    tracks = Tracker(*RIGS["rectified"], share=base).update(image(0), right=np.roll(shot(0, side=1)[0], 5, 0))
    assert tracks.has_right.sum() < 3


def test_tracks_end_at_the_mask(base, tmp_path):
    mask = np.full_like(BLACK, 255)
    mask[:, 130:190] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    for tracks in run(Tracker(share=base, mask=tmp_path / "mask.png"), map(image, range(6))):
        assert len(tracks) > 100
        assert not (np.abs(tracks.points[:, 0] - 159.5) < 28).any()


def test_no_nan_leaves_a_fisheye_that_sees_past_90_degrees(base):
    for tracks in run(
        Tracker(Camera(320, 240, 90, 90, 160, 120, "equidistant"), share=base), map(image, range(2))
    ):
        assert len(tracks) > 50
        assert np.isfinite([tracks.undistorted, tracks.undistorted_velocities]).all()


def test_bad_input_changes_nothing(base):
    tracker = Tracker(PINHOLE, share=base)
    tracker.update(image(0), 5.0)
    for error, cause, arguments in (
        (InputError, "320x240 images, but the image is 160x120", (room(160, 120), 5.1)),
        (InputError, "NumPy array", (None, 5.1)),
        (InputError, "finite", (image(1), np.nan)),
        (InputError, "depth image is 2x2", (image(1), 5.1, None, np.ones((2, 2)))),
        (StaleFrameError, "not after", (image(1), 5.0)),
    ):
        with pytest.raises(error, match=cause):
            tracker.update(*arguments)
    assert tracker.update(image(1), 5.1).ages.sum() > 100


EVENTS = st.sampled_from(
    ["next", "next", "next", "leap", "black", "noise", "resize", "jump", "reset", "untracked", "calibrate"]
)


@settings(max_examples=15)
@given(st.lists(EVENTS, min_size=6, max_size=12))
def test_invariants_hold_whatever_happens(base, events):
    tracker, frame, stamp, ages, ended, resets = Tracker(share=base), 0, 100.0, {}, set(), 0
    for event in events:
        frame, stamp = frame + (7 if event == "leap" else 1), stamp + (-5 if event == "jump" else 0.1)
        noise = np.random.default_rng(frame).integers(0, 256, BLACK.shape, np.uint8)
        grey = {"black": BLACK, "noise": noise, "resize": image(frame % 16)[:200]}.get(
            event, image(frame % 16)
        )
        if event == "reset":
            tracker.reset()
        if event == "calibrate":
            tracker.calibrate(Camera(0, 0, 198.4, 198.4, 159.5, 119.5))
        if event == "untracked":
            match_only(tracker, grey, nanoseconds(stamp))
            resets, ended = tracker.reset_count, ended | ages.keys()
            continue
        tracks = tracker.update(grey, stamp)
        if tracks.reset_count != resets:
            resets, ended = tracks.reset_count, ended | ages.keys()
            assert not tracks.matches.has_reference
        ids = tracks.ids.tolist()
        assert len(set(ids)) == len(ids) <= 120
        assert not ended.intersection(ids)
        assert (np.diff(tracks.ages.astype(int)) <= 0).all()
        assert all(
            age <= ages.get(key, -1) + 1 and (age > 0) == (key in ages)
            for key, age in zip(ids, tracks.ages, strict=True)
        )
        assert ((tracks.points >= 0) & (tracks.points <= np.array(grey.shape[::-1]) - 1)).all()
        assert np.isfinite([tracks.velocities, tracks.undistorted, tracks.undistorted_velocities]).all()
        ages |= dict(zip(ids, tracks.ages.tolist(), strict=True))


def test_closing_a_sharer_frees_its_slots_and_leaves_it_usable(base):
    with Tracker(share=base) as tracker:
        tracker.update(image(0))
    assert not tracker._views
    assert [tracker.update(image(n)).ages.max() for n in (1, 2)] == [0, 1]


def test_the_caller_may_change_any_result_in_place(base):
    tracker = Tracker(*RIGS["rectified"], share=base)
    first = tracker.update(image(0), right=shot(0, side=1)[0])
    for array in (
        first.matches.keypoints1,
        first.matches.features1.scores,
        first.points,
        first.left_from_right,
    ):
        array *= 3
    second = tracker.update(image(1), right=shot(1, side=1)[0])
    assert (second.ages == 1).sum() > 100
    assert second.left_from_right[0, 3] == pytest.approx(0.12)


def test_a_frame_without_tracking_announces_the_end_of_the_tracks_once(base):
    tracker = Tracker(share=base)
    tracker.update(image(0))
    assert all(match_only(tracker, image(n)).has_reference for n in (1, 2))
    assert tracker.update(image(3)).reset_count == 1


def test_a_right_camera_that_is_upside_down_gives_depth(base):
    left, upright = RIGS["rectified"]
    right = replace(upright, pose=rigid(np.array([0, 0, np.pi]), upright.pose[:3, 3]))
    tracks = Tracker(left, right, left, right, share=base).update(
        image(0), right=shot(0, side=1)[0][::-1, ::-1]
    )
    x, y = np.rint(tracks.points[tracks.has_depth]).astype(int).T
    assert tracks.has_depth.sum() > 80
    assert np.median(np.abs(tracks.depths[tracks.has_depth] / shot(0)[1][y, x] - 1)) < 0.03


def test_a_frozen_right_camera_is_named_and_gives_no_depth(base, caplog):
    tracker = Tracker(*RIGS["rectified"], share=base)
    *_, last = (tracker.update(image(n), right=shot(0, side=1)[0]) for n in range(3))
    assert "frozen" in last.stereo_fault.value
    assert not (last.has_right | last.has_depth).any()
    assert last.right_candidates is None
    assert caplog.text.count("frozen") == 1


def test_a_dark_cameras_noise_has_no_tracks(backend):
    dark = np.random.default_rng(0).normal(3, 1, (3, 240, 320)).clip(0).astype(np.uint8)
    options = {"model": "builtin", "backend": backend, "preset": "fast", "max_tracks": 120}
    with Tracker(keypoint_threshold=0.0, **options) as tracker:  # so that the noise has keypoints
        results = run(tracker, [image(0), *dark])
    assert len(results[-1].matches.features1) > 0
    assert [len(tracks) for tracks in results] == [120, 0, 0, 0]


def test_an_image_too_small_for_the_networks_has_no_tracks(base):
    tracker = Tracker(share=base)
    for n in range(2):
        assert not len(tracker.update(image(n)[:9, :12], right=image(n)[:1, :1]))


def test_a_config_holds_for_its_own_tracker_and_those_that_share_with_it(base):
    strict = Tracker(share=base, config=TrackerConfig(aligning=AlignTuning(min_texture=1e3)))
    for tracker, lasts in ((strict, False), (Tracker(share=strict), False), (Tracker(share=base), True)):
        assert run(tracker, map(image, range(2)))[1].ages.any() == lasts


def test_a_pitched_right_camera_has_candidates_and_its_correction_gives_them_depths(base):
    left, right = RIGS["rectified"]
    true = replace(right, pose=right.pose @ rigid(np.radians([0.7, 0, 0]), np.zeros(3)))
    tracker = Tracker(left, right, share=base)

    def update(n):
        return tracker.update(image(n), n, scene.render(true, pose(n))[0])

    first = update(0)
    assert first.stereo_fault is None
    assert first.has_right.sum() < 10
    assert (first.right_candidates.dtype, first.right_candidates.shape) == (np.float32, (120, 2))
    offsets = (first.right_candidates - first.undistorted)[:, 1]
    assert 90 < np.isfinite(offsets).sum() < 120
    assert np.degrees(np.nanmedian(offsets)) == pytest.approx(0.7, abs=0.1)

    tracker.correct_stereo(np.radians([0.7, 0, 0]))
    second = update(1)
    tracker.correct_stereo(np.radians([0.7, 0, 0]))
    third = update(2)
    x, y = np.rint(second.points[second.has_depth]).astype(int).T
    assert second.has_depth.sum() > 90
    assert np.median(np.abs(second.depths[second.has_depth] / shot(1)[1][y, x] - 1)) < 0.03
    assert np.allclose(second.left_from_right, right.pose)
    assert np.array_equal(
        second.right_candidates[second.has_right], second.right.undistorted[second.has_right]
    )
    assert np.count_nonzero(third.right.velocities[:, 0]) > 80
    assert np.isfinite(tracker._stream.previous.tracks.history[:, 2]).sum() > 2 * 100

    tracker.calibrate(left, right)
    assert update(3).has_right.sum() < 10
    assert tracker.update(image(4), 4).right_candidates is None


def test_a_correction_needs_a_stereo_pair_and_a_rotation_vector(base):
    with pytest.raises(InputError, match="calibrated stereo pair"):
        Tracker(PINHOLE, share=base).correct_stereo((0, 0, 0))
    tracker = Tracker(*RIGS["rectified"], share=base)
    for rotation in (np.eye(4), (0, np.nan, 0)):
        with pytest.raises(InputError, match="three finite numbers"):
            tracker.correct_stereo(rotation)


@pytest.mark.parametrize("refused", [{"stamp": 1}, {"stamp": 1.05, "depth": np.ones((3, 3))}])
def test_a_refused_frame_leaves_the_range_of_a_16_bit_stream_alone(base, refused):
    def points(with_bright_frame):
        tracker = Tracker(share=base)
        tracker.update(image(0).astype(np.uint16) * 4, 1)
        if with_bright_frame:
            with pytest.raises(InputError):
                tracker.update(image(0).astype(np.uint16) * 257, **refused)
        return tracker.update(image(1).astype(np.uint16) * 4, 1.1).points

    assert np.array_equal(points(True), points(False))
