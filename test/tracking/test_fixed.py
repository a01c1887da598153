"""What is fixed to the camera gives no tracks, and a camera that stands keeps its own."""

import dataclasses

import cv2
import numpy as np
import pytest

from featmatch_ros import Camera, Odometry, Tracker
from featmatch_ros.sensors.frame import HeadImages
from featmatch_ros.tracking.config import EmitterTuning, FixedTuning, SeedTuning
from featmatch_ros.tracking.corners import looks_like_noise
from featmatch_ros.tracking.cpu.dots import look_at
from featmatch_ros.tracking.emitter import ALTERNATING, EmitterCheck
from featmatch_ros.tracking.tracks import ViewFault
from featmatch_ros.tracking.witnesses import passed_under, scene_has_passed
from support.patterns import HEIGHT, WIDTH, dots, exposed, projected, run, wall, window
from support.rigs import PINHOLE, PINHOLE_RIGHT, image, shot
from support.tracking import corners

PATTERNS = [
    {},
    {"count": 800},
    {"count": 4000},
    {"sigma": 0.8},
    {"sigma": 1.8},
    {"height": 35},
    {"spacing": 11},
]


def with_gyro(base, rate, seconds=1):
    tracker = Tracker(PINHOLE, share=base)
    for stamp in np.arange(-1, 100 * seconds + 2) / 100:
        tracker.add_imu(1 + stamp, [0, rate, 0], [0, -9.81, 0])
    return tracker


def is_passed_under(before, after, noise=2):
    before, after = exposed([before, after], noise)
    return passed_under(before, after, corners(before), FixedTuning())[0] >= FixedTuning().changed_share


@pytest.mark.parametrize("pattern", [*PATTERNS, {"height": -60, "sigma": 2.5, "count": 900}])
def test_the_scene_shows_its_motion_behind_any_pattern(pattern):
    assert is_passed_under(*(window(wall(), x) + window(dots(**pattern)) for x in (0, 4)))


def test_it_takes_less_all_over_a_view_of_dots_or_once_the_camera_is_known_to_move():
    def has_passed(frames, is_moving):
        before, after = exposed(frames)
        points = corners(before)
        points = points[points[:, 1] > 64]
        return scene_has_passed(before, after, points, points, FixedTuning(), is_moving)

    def bare_but_for(part, pattern):
        return [np.where(part, window(wall(), x), 100) + window(pattern) for x in (0, 4)]

    columns = np.arange(WIDTH)
    one_side, both_sides = columns <= 90, np.abs(columns - WIDTH / 2) > 105
    assert not has_passed(bare_but_for(one_side, dots(4000)), is_moving=False)
    assert has_passed(bare_but_for(one_side, dots(4000)), is_moving=True)
    assert has_passed(bare_but_for(both_sides, dots(4000)), is_moving=False)
    assert not has_passed(bare_but_for(both_sides, dots(4000, height=-60)), is_moving=False)
    assert not has_passed(
        [np.vstack([window(wall(), x)[:60], image(0)[60:]]) for x in (0, 4)], is_moving=True
    )


def test_what_happens_before_a_standing_camera_is_no_such_motion():
    surface = wall() + dots()
    view = window(surface)
    assert not is_passed_under(view, view, noise=12)
    assert not is_passed_under(view, window(surface, 0.8))
    assert not is_passed_under(view, cv2.GaussianBlur(view, (0, 0), 0.7))
    before, after = (
        cv2.imdecode(cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 20])[1], cv2.IMREAD_GRAYSCALE)
        for grey in exposed([view, view])
    )
    assert not is_passed_under(before, after, noise=0)
    shadow, flicker = 0.75 + 0.25 * np.sin(np.arange(WIDTH) / 40), 1 + 0.2 * np.sin(np.c_[:HEIGHT] / 16)
    for light in (0.4, 1.6, shadow, flicker):
        assert not is_passed_under(view, view * light)


def test_a_projectors_dots_give_no_tracks_and_no_pose_and_the_status_says_why(base, caplog):
    tracker, odometry = Tracker(PINHOLE, share=base), Odometry()
    results = run(tracker, projected(dots(4000)), depth=lambda _: np.full((HEIGHT, WIDTH), 2.0))
    assert [len(tracks) for tracks in results] == [120, 0, 0, 0, 0, 0]
    assert [odometry.update(tracks) for tracks in results][1:] == [None] * 5
    assert odometry.reason == tracker.projector_problem == ViewFault.FIXED.value
    assert caplog.text.count("IR projector") == 1


def test_a_projector_is_named_where_frames_are_only_matched(base):
    tracker = Tracker(share=base)
    for grey in projected(dots(4000)):
        tracker.submit(HeadImages(grey), None, tracks=False)
        tracker.collect()
    assert tracker.projector_problem == ViewFault.FIXED.value


@pytest.mark.parametrize("witness", ["none", "gyro", "depth", "right"])
def test_a_view_that_is_all_body_needs_another_sensor_to_say_that_the_camera_moves(base, witness):
    frames, noise = (
        exposed([window(wall() + dots(3000))] * 4),
        np.random.default_rng(0).normal(1, 0.01, (4, HEIGHT, WIDTH)),
    )
    tracker = with_gyro(base, 0.4 if witness == "gyro" else 0.08)
    tracker.calibrate(PINHOLE, PINHOLE_RIGHT)
    given = {"right": lambda n: np.roll(frames[n], -8 - 2 * n, 1)} if witness == "right" else {}
    results = run(tracker, frames, depth=lambda n: noise[n] * (2 - 0.06 * n * (witness == "depth")), **given)
    if witness == "none":
        assert np.count_nonzero(results[-1].ages == 3) > 110
    else:
        assert [len(tracks) for tracks in results[1:]] == [0, 0, 0]
        assert not tracker.imu_problem


@pytest.mark.parametrize(
    ("level", "pattern", "noise"),
    [(100, {"count": 3000}, 2), (20, {"count": 800, "sigma": 0.7}, 3)],
    ids=["dots", "hot"],
)
def test_dots_with_nothing_else_in_view_are_scene_only_if_they_move(base, level, pattern, noise):
    def lengths(speed):
        frames = exposed((level + window(dots(**pattern), speed * n) for n in range(6)), noise)
        return [len(tracks) for tracks in run(Tracker(share=base), frames)[1:]]

    assert lengths(speed=0) == [0] * 5
    assert min(lengths(speed=3)) > 80


def test_a_standing_camera_keeps_its_tracks_on_dots_where_a_motion_would_show_between_them(base):
    frames = exposed([60 + window(0.5 * wall() + dots(3000))] * 6)
    assert np.count_nonzero(run(Tracker(share=base), frames)[-1].ages == 5) > 110


def test_a_gyro_that_always_reads_the_same_is_biased(base):
    results = run(with_gyro(base, 0.3, seconds=2), exposed([image(0)] * 19))
    assert not len(results[1])
    assert np.count_nonzero(results[-1].ages) > 100


def test_a_change_that_comes_once_withholds_the_tracks_for_a_moment(base):
    view = window(wall() + dots(4000))
    results = run(Tracker(share=base), exposed([view, *[view + 0.6 * window(wall(), 60) - 50] * 7]))
    assert not len(results[1])
    assert len(np.intersect1d(results[0].ids, results[-1].ids)) > 60


def test_the_doubt_lasts_if_the_tracks_that_come_next_show_that_the_camera_does_move(base):
    frames = projected(dots(4000), lit=lambda n: n < 2, count=12)
    tracker = Tracker(share=base)
    assert not any(map(len, run(tracker, frames)[1:]))
    assert tracker.projector_problem == ViewFault.FIXED.value


@pytest.mark.parametrize("speed, coasts", [(0, False), (1.3, True)])
def test_the_imu_carries_on_from_a_motion_but_not_from_a_standstill_that_dots_may_have_feigned(
    base, speed, coasts
):
    tracker, odometry = with_gyro(base, 0.0, seconds=2), Odometry()
    frames = [*exposed(window(wall(), speed * n) for n in range(9)), np.zeros((HEIGHT, WIDTH), np.uint8)]
    *sound, last = run(tracker, frames, depth=lambda _: np.full((HEIGHT, WIDTH), 2.0))
    assert all(odometry.update(tracks) for tracks in sound)
    withheld = dataclasses.replace(last, view_fault=ViewFault.FIXED)
    assert (odometry.update(withheld) is not None) == coasts


def test_the_scene_is_tracked_beside_a_body_that_fills_most_of_the_view(base):
    frames = [np.vstack([window(wall(), 5 * n)[:100], image(0)[100:]]) for n in range(9)]
    tracker = Tracker(Camera(WIDTH, HEIGHT, 200, 200, 160, 120), share=base)
    for stamp in np.arange(-1, 102) / 100:
        tracker.add_imu(1 + stamp, [0, 0.13, 0], [0, -9.81, 0])
    last = run(tracker, exposed(frames), depth=lambda n: np.full((HEIGHT, WIDTH), 2 - 0.05 * n))[-1]
    assert len(last) > 30
    assert (last.points[:, 1] < 105).all()


@pytest.mark.parametrize("sigma", [3, 25])
def test_noise_alone_gives_no_tracks(base, sigma):
    assert not any(map(len, run(Tracker(share=base), exposed([np.full((HEIGHT, WIDTH), 60)] * 3, sigma))))


def smooth_noise(seed, blur):
    """A dark camera's, of 3 grey levels, after its own noise filter."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 1, (HEIGHT, WIDTH)), (0, 0), blur)
    return (12 + 3 * noise / noise.std()).round().clip(0).astype(np.uint8)


@pytest.mark.parametrize("blur", [1, 1.5])
@pytest.mark.parametrize("is_covered_later", [False, True])
def test_smoothed_noise_gives_no_tracks_once_there_is_an_image_to_compare(base, blur, is_covered_later):
    frames = [smooth_noise(seed, blur) for seed in range(4)]
    results = run(Tracker(share=base), [image(0), image(1)] * is_covered_later + frames)
    assert not any(map(len, results[1 + is_covered_later :]))


def test_a_fine_texture_is_no_noise_since_it_lasts():
    gravel, tuning = 5 * smooth_noise(0, 1), SeedTuning()
    assert looks_like_noise(gravel, 5 * smooth_noise(1, 1), tuning)
    assert not looks_like_noise(gravel, np.roll(gravel, (21, -37), (0, 1)), tuning)
    assert not looks_like_noise(gravel, None, tuning)


def lit(backend, frames, check=None):
    check, pictures = check or EmitterCheck(EmitterTuning()), map(backend.picture, frames)
    return [check.is_lit(backend.look(each, EmitterTuning()), each) for each in pictures if each.grey.size]


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("phase", [0, 1])
def test_the_lit_frames_of_an_alternating_emitter_are_known(arithmetic, pattern, phase):
    check = EmitterCheck(EmitterTuning())
    frames = projected(dots(**pattern), lambda n: n % 2 == phase)
    assert lit(arithmetic, frames, check) == [n > 0 and n % 2 == phase for n in range(6)]
    assert check.alternates


def test_dots_that_stay_or_flicker_with_the_light_are_no_lit_frames(arithmetic):
    surface = wall() + dots()
    for light in (0, 0.3, 0.6, 1):
        assert not any(
            lit(arithmetic, exposed(window(surface, n) * (light if n % 2 else 1) for n in range(4)))
        )
    assert sum(lit(arithmetic, projected(dots(), lambda n: n > 0))) == 1


def test_foliage_that_moves_into_the_patches_is_no_lit_frame(arithmetic):
    trees = 60 + dots(6000) * (np.arange(640) % 160 < 80)
    frames = exposed(np.roll(trees, shift, 1) for shift in (120, 40))
    before, after = (look_at(grey, EmitterTuning()).dots for grey in frames)
    assert min(after) > 10 > 3 * max(before)
    assert not any(lit(arithmetic, frames))


def test_the_dark_frames_are_tracked_with_the_depth_of_the_lit_ones(base):
    tracker = Tracker(PINHOLE, share=base)
    frames = exposed(0.7 * image(n) + window(dots()) * (n % 2) for n in range(5))
    results = run(tracker, frames, depth=lambda n: shot(n)[1] * (n % 2))
    assert [tracks.view_fault for tracks in results] == [None, ViewFault.LIT] * 2 + [None]
    lit, last = results[-2:]
    assert not len(lit)
    assert np.array_equal(last.matches.keypoints0, lit.matches.keypoints1)
    assert np.count_nonzero(last.ages == 2) > 80
    x, y = np.rint(last.points[last.has_depth]).astype(int).T
    assert last.has_depth.sum() > 70
    assert np.median(np.abs(last.depths[last.has_depth] / shot(4)[1][y, x] - 1)) < 0.005
    assert tracker.projector_problem == ALTERNATING
