"""Each launch on the GPU must give what the CPU gives for the same request."""

from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Camera, Tracker
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.runtime.driver import cuda, device, side_stream
from featmatch_ros.sensors.frame import HeadImages
from featmatch_ros.sensors.grey import to_grey
from featmatch_ros.tracking.compared import ComparedBackend
from featmatch_ros.tracking.cpu.backend import CpuBackend
from featmatch_ros.tracking.launches import Launches
from featmatch_ros.tracking.state import NO_TRACKS, normalise
from support import hazards
from support.calibrations import WIDE
from support.encoded import tinted
from support.rigs import ASKEW, PINHOLE, RIGS, image, pose, shot
from support.tracking import assert_same_tracks

pytestmark = pytest.mark.gpu
BLACK = np.zeros((240, 320), np.uint8)


@pytest.fixture(scope="module")
def networks():
    with Tracker(model="builtin", backend="tensorrt", preset="fast", max_tracks=120) as tracker:
        yield tracker


def assert_rows_alike(ours, exact, camera, earlier, interval):
    """The two alignments differ a little, so all else is held to the GPU's own positions."""
    _, rows, others = np.intersect1d(ours.ids, exact.ids, return_indices=True)
    assert np.array_equal(ours.ages[rows], exact.ages[others])
    np.testing.assert_allclose(ours.normalised, normalise(camera, ours.points), rtol=1e-3, atol=1e-4)
    _, now, then = np.intersect1d(ours.ids, earlier.ids, return_indices=True)
    velocities, normalised_velocities = np.zeros((2, ours.size, 2))
    velocities[now] = (ours.points[now] - earlier.points[then]) / interval
    normalised_velocities[now] = (ours.normalised[now] - earlier.normalised[then]) / interval
    np.testing.assert_allclose(ours.velocities, velocities, atol=0.01)
    np.testing.assert_allclose(ours.normalised_velocities, normalised_velocities, atol=1e-4)


class Checked(ComparedBackend):
    """Also compares what the kernels between the steps work out."""

    launches = 0

    def finish(self):
        self.launches += 1
        ours = super().finish()
        stream, source, target, guide, right = self._launch
        if source:
            exact = Launches(CpuBackend(), stream, target).run(source, guide).followed
            assert abs(ours.followed.in_view - exact.in_view) <= 3
            interval = target.seconds_since(source)
            assert_rows_alike(ours.followed.tracks, exact.tracks, stream.camera, source.tracks, interval)
        tracks, _, overlap, stereo = ours.completed
        exact = (
            Launches(CpuBackend(), stream, replace(target, tracks=tracks), right).run(None, None).completed
        )
        assert overlap == exact.overlap
        np.testing.assert_allclose(tracks.normalised, normalise(stream.camera, tracks.points), 1e-3, 1e-4)
        if right:
            previous = stream.previous
            earlier = (previous.right, target.seconds_since(previous)) if previous else (NO_TRACKS, 1)
            assert_rows_alike(stereo.right, exact.stereo.right, stream.right_camera, *earlier)
            assert np.array_equal(stereo.candidates[stereo.has_right], stereo.right.normalised)
            both = (tracks.depths > 0) & (exact.tracks.depths > 0)
            assert (
                not both.any()
                or np.median(np.abs(tracks.depths / exact.tracks.depths.clip(1e-9) - 1)[both]) < 0.01
            )
        return ours


def compare(networks, cameras, frames, gyro=None):
    """Tracks `update`'s arguments. Gives the results, and the frames that needed more than one launch."""
    tracker = Tracker(*cameras, share=networks)
    tracker._backend = checked = Checked(tracker._backend, CpuBackend())
    if gyro is not None:
        for stamp in np.arange(0.99, 2, 0.005):
            tracker.add_imu(stamp, gyro, (0, 0, 9.8))
    results, relaunched = [], []
    with tracker:
        for index, frame in enumerate(frames):
            checked.launches = 0
            results.append(tracker.update(**{"stamp": 1 + index / 10} | frame))
            if checked.launches > 1:
                relaunched.append(index)
    assert {step: min(shares) for step, shares in checked.shares.items() if min(shares) < 0.9} == {}
    return results, relaunched


@pytest.mark.parametrize("rig", RIGS)
def test_a_stereo_stream_needs_one_launch_for_each_later_frame(networks, rig):
    frames = [{"image": shot(3 * n, rig)[0], "right": shot(3 * n, rig, 1)[0]} for n in range(7)]
    del frames[4]["right"]
    results, relaunched = compare(networks, RIGS[rig], frames)
    assert relaunched == [0, 5]  # these have no disparities to go on from, so the networks lead
    assert 1 < sum(tracks.is_keyframe for tracks in results) < 7
    assert np.count_nonzero(results[-1].right.velocities[:, 0]) > 60
    assert results[-1].has_depth.sum() > 80


@pytest.mark.parametrize("model", WIDE)
def test_every_lens_has_a_kernel(networks, model):
    cameras = WIDE[model], replace(WIDE[model], pose=ASKEW)
    left, right = ([scene.render(camera, pose(n))[0] for n in range(3)] for camera in cameras)
    frames = [{"image": a, "right": b} for a, b in zip(left, right, strict=True)]
    results, relaunched = compare(networks, cameras, frames)
    assert relaunched == [0]
    assert results[-1].has_depth.sum() > 30


def test_no_track_starts_where_a_fisheye_has_no_ray(networks):
    camera = Camera(320, 240, 90, 90, 160, 120, "equidistant")
    standing = [{"image": image(0) ^ n} for n in range(3)]  # the room's motion would not fit this lens
    results, relaunched = compare(networks, [camera], standing)
    assert relaunched == []
    assert 50 < len(results[-1]) < 120


def test_a_pair_without_a_calibration_that_the_networks_see_shrunk(networks):
    cameras = scene.stereo_rig(500, 370)
    frames = [
        {"image": scene.render(cameras[0], pose(n))[0], "right": scene.render(cameras[1], pose(n))[0][:360]}
        for n in range(3)
    ]
    results, relaunched = compare(networks, [], frames)
    assert relaunched == [0]
    assert results[-1].has_right.sum() > 80


def test_a_mask_ends_tracks_and_a_black_right_image_has_none(networks):
    mask = np.ones((240, 320), bool)
    mask[:, 130:190] = False
    frames = [{"image": image(0)}, {"image": image(1), "mask": mask, "right": BLACK}]
    (_, masked), relaunched = compare(networks, RIGS["rectified"], frames)
    assert relaunched == [1]
    assert not (np.abs(masked.points[:, 0] - 159.5) < 29).any()
    assert not masked.has_right.any()


def test_an_object_becomes_movers(networks):
    shots = hazards.shots("lorry", frames=16)
    frames = [{"image": pair.left, "right": pair.right, "stamp": pair.stamp} for pair in shots]
    results, relaunched = compare(networks, hazards.CAMERAS, frames)
    assert len(relaunched) < 8
    assert (np.abs(results[-1].points - (160, 120)) < (47, 62)).all(1).sum() < 8


def test_a_repeat_a_blackout_and_the_recovery_are_further_launches(networks):
    images = [image(0), image(1), image(1), image(2), BLACK, image(3), image(4)]
    results, relaunched = compare(networks, [PINHOLE], [{"image": each} for each in images])
    assert relaunched == [2, 4, 5]
    assert not results[2].undistorted_velocities.any()
    assert (results[-1].ages == 5).sum() > 70


def test_the_gyro_gets_its_second_try_where_the_matches_find_few_tracks(networks):
    rate = np.array([0, 0.3, 0])
    images = [scene.render(PINHOLE, pose(0) @ rigid(rate * n / 10, np.zeros(3)))[0] for n in range(3)]
    images[2][:, :130] = 128
    results, relaunched = compare(networks, [PINHOLE], [{"image": each} for each in images], gyro=rate)
    assert relaunched == [2]
    assert results[1].ages.sum() > 100


def test_submit_queues_the_whole_frame_and_waits_for_none_of_it(networks, monkeypatch):
    calls, call, waits = [], cuda.call, []
    with Tracker(*RIGS["rectified"], share=networks) as tracker:
        for n in range(6):  # until it has all the pictures that it needs
            tracker.update(image(n), right=shot(n, side=1)[0])
        monkeypatch.setattr(cuda, "call", lambda name, *more: calls.append(name) or call(name, *more))
        for module in (device, side_stream):
            wait = module.wait_until_done
            monkeypatch.setattr(
                module, "wait_until_done", lambda *on, wait=wait: waits.append(on) or wait(*on)
            )
        tracker.submit(HeadImages(image(6), shot(6, side=1)[0]), None, matches=False)
        submitted, waited_for = len(calls), list(waits)
        assert tracker.collect()[1].ages.any()
    launches = [index for index, name in enumerate(calls) if name == "cuGraphLaunch"]
    assert len(launches) == 4  # each image's upload, and the launch's two graphs
    assert launches[-1] < submitted
    assert not waited_for


def test_colour_gives_the_tracks_of_its_grey(networks):
    rig = next(iter(RIGS))
    with Tracker(*RIGS[rig], share=networks) as of_colour, Tracker(*RIGS[rig], share=networks) as of_grey:
        for index, (left, right) in enumerate([(0, 0), (3, 3), (3, 3), (6, 6), (9, 6)]):
            pair = [tinted(shot(left, rig)[0]), tinted(shot(right, rig, 1)[0])]
            greys = [to_grey(each) for each in pair]
            tracks = of_colour.update(pair[0], 1 + index / 10, pair[1])
            assert_same_tracks(tracks, of_grey.update(greys[0], 1 + index / 10, greys[1]))
    assert np.count_nonzero(tracks.ages == 4) > 50
    assert tracks.stereo_fault  # the right image is frozen
