"""What the odometry remembers of its landmarks and learns of its camera."""

from dataclasses import replace

import numpy as np

from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.odometry.fusion.kalman import Belief
from featmatch_ros.odometry.visual.keyframes import Keyframes
from featmatch_ros.odometry.visual.landmarks import Sightings
from featmatch_ros.odometry.visual.rig import RigErrors
from support.synthetic import Thing, parked, run, stream, walk


def keyframes_after(made, trust=None):
    """Each frame is measured from the keyframe's own pose, with a prior that allows anything."""
    keyframes = Keyframes(Sightings.of(made[0], 0))
    if trust is not None:
        keyframes.landmarks.trust[:] = trust(keyframes.landmarks.ids)
    for tracks in made[1:]:
        measurement = keyframes.measure(
            Sightings.of(tracks, 0), Belief.at_origin().widened(np.eye(6)), RigErrors()
        )
        keyframes.accept(measurement)
    return keyframes, measurement


def test_landmarks_that_were_hidden_for_some_keyframes_locate_the_camera_again():
    made = stream(walk, 8)
    halves = [(t.ids % 2 == (k >= 6)) | (k < 3) for k, t in enumerate(made)]
    renamed = [
        replace(t, ids=np.where(kept, t.ids, t.ids + 1000 * k))
        for k, (t, kept) in enumerate(zip(made, halves, strict=True))
    ]
    result = run(renamed, walk)
    assert set(result.states) == {"tracking"}
    assert result.errors[-1] < 5e-3


def test_what_rides_with_the_camera_earns_no_trust_while_the_camera_circles_around_it():
    def circling(seconds):
        return rigid(np.array([0, 0.1 * seconds, 0]), np.array([0, 0, 1])) @ rigid(
            np.eye(3), np.array([0, 0, -1])
        )

    made = stream(circling, 6, things=[Thing(circling, (-0.005, -0.4, 0.005, 0.4), 1, 20)], noise=0.05)
    keyframes, measurement = keyframes_after(made, trust=lambda ids: -2 * (ids < 20))
    assert measurement.consensus.agrees[:20].all()
    assert (keyframes.landmarks.trust[:20] < 0).all()


def test_a_small_object_gains_no_votes_by_its_texture():
    poster = Thing(lambda t: rigid(np.eye(3), np.array([t, 0, 0])), (0, 0, 0.2, 0.15), 6, 300)
    result = run(stream(parked, 3, depths=(3, 6), things=[poster]), parked)
    assert result.errors.max() < 5e-3
    assert not any(result.reasons)


def test_newcomers_among_known_movers_are_not_used():
    made = stream(parked, 2, things=[Thing(parked, (0, 0, 0.2, 0.15), 1, 60)])
    _, measurement = keyframes_after(made, trust=lambda ids: -10 * (ids < 50))
    assert not measurement.consensus.inliers[:60].any()
    assert measurement.inliers > 80


def test_the_first_frame_is_judged_by_its_own_noise():
    made = stream(walk, 2, noise=0.03)
    made[1].undistorted[:10] += 0.8 / made[1].focal_length
    assert not keyframes_after(made)[1].consensus.agrees[:10].any()


def test_the_skew_that_is_allowed_follows_the_shutter():
    def skew_share(rolling):
        made = stream(lambda t: rigid(np.array([0, 0.02 * np.cos(10 * np.pi * t), 0]), np.zeros(3)), 14)
        for k, tracks in enumerate(made):
            x, y = tracks.undistorted.T
            x += rolling * (-1) ** k * y * (1 + x * x)
        rig = RigErrors()
        keyframes = Keyframes(Sightings.of(made[0], 0))
        for k, tracks in enumerate(made[1:]):
            turned = rigid(np.array([0, -0.04 * (-1) ** k, 0]), np.zeros(3))
            prior = Belief(np.array([turned] * 3), np.zeros(15), np.eye(33))
            measurement = keyframes.measure(Sightings.of(tracks, 0), prior, rig)
            keyframes.accept(measurement)
            rig.learn(measurement.consensus.fit, measurement.skew_sigma)
        return rig.skew_share

    assert skew_share(0) < 0.04
    assert skew_share(0.006) > 0.14
