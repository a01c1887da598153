"""A projector's dots are named, and dots on a surface are not."""

import cv2
import numpy as np
import pytest

from featmatch_ros import Tracker
from featmatch_ros.tracking.config import ProjectorTuning
from featmatch_ros.tracking.projector import ALTERNATING, STEADY, ProjectorCheck
from support.images import room

WIDTH, HEIGHT = 480, 360


def dots(count=1500, sigma=1.2, height=90, spacing=0):
    """Grey levels to add to `wall`: at random, or on a grid."""
    layer = np.zeros(wall().shape, np.float32)
    if spacing:
        layer[::spacing, ::spacing] = 1
    else:
        layer.flat[np.random.default_rng(0).integers(layer.size, size=count)] = 1
    return cv2.GaussianBlur(layer, (0, 0), sigma) * height * 2 * np.pi * sigma**2


def wall():
    return room(640, 400) * np.float32(0.7)


def window(canvas, x=0.0, y=0.0):
    return cv2.warpAffine(canvas, np.array([[1.0, 0, -x], [0, 1, -y]]), (WIDTH, HEIGHT))


def exposed(frames):
    random = np.random.default_rng(1)
    return [(frame + random.normal(0, 2, frame.shape)).clip(0, 255).astype(np.uint8) for frame in frames]


def verdict(frames, **tuning):
    check = ProjectorCheck(ProjectorTuning(**tuning))
    for frame in exposed(frames):
        check.watch(frame)
    return check.problem


def projected(pattern, lit=lambda n: True, speed=2.0, count=6):
    return [window(wall(), speed * n, speed * n / 3) + window(pattern) * lit(n) for n in range(count)]


@pytest.mark.parametrize(
    "pattern",
    [{}, {"count": 800}, {"count": 4000}, {"sigma": 0.8}, {"sigma": 1.8}, {"height": 35}, {"spacing": 11}],
)
def test_dots_that_stay_while_the_scene_moves_are_a_projector(pattern):
    assert verdict(projected(dots(**pattern))) == STEADY


def test_a_slow_camera_shows_it_later():
    assert verdict(projected(dots(), speed=0.4, count=26)) == STEADY


@pytest.mark.parametrize("speed", [0, 3])
@pytest.mark.parametrize("phase", [0, 1])
def test_dots_in_every_other_frame_are_a_projector(phase, speed):
    assert verdict(projected(dots(), lambda n: n % 2 == phase, speed)) == ALTERNATING


@pytest.mark.parametrize("speed", [0, 0.1, 0.4, 1, 4])
@pytest.mark.parametrize("pattern", [{}, {"spacing": 12}])
def test_dots_on_a_surface_are_none(pattern, speed):
    surface = wall() + dots(**pattern)
    assert verdict([window(surface, speed * n) for n in range(26)]) == ""


def test_what_happens_before_a_dotted_surface_is_none():
    surface = window(wall() + dots())
    passer_by = [np.hstack([wall()[:HEIGHT, 300 - 9 * n : 301], surface[:, 9 * n + 1 :]]) for n in range(26)]
    assert verdict(passer_by) == ""
    for dimmest in (0, 0.3, 0.6):
        assert verdict([surface * (dimmest if n % 2 else 1) for n in range(6)]) == ""
    shadow = [surface * (0.75 + 0.25 * np.sin(np.arange(WIDTH) / 40 + n)) for n in range(6)]
    assert verdict(shadow) == ""
    shaken = [cv2.blur(window(wall() + dots(), 9 * n), (15 if n % 2 else 1, 1)) for n in range(6)]
    assert verdict(shaken) == ""


def test_the_problem_ends_when_the_emitter_is_switched_off():
    assert verdict(projected(dots(), lambda n: n < 6, count=12), period=10) == ""
    assert verdict(projected(dots(), count=12), period=10) == STEADY


def test_the_tracker_warns_once(base, caplog):
    with Tracker(share=base) as tracker:
        for frame in exposed(projected(dots(), lambda n: n % 2, count=5)):
            tracker.update(frame)
        assert tracker.projector_problem == ALTERNATING
    assert caplog.text.count("IR projector") == 1
