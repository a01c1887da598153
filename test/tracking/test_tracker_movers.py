import numpy as np
import pytest

from featmatch_ros import InputError, Tracker
from featmatch_ros.tracking.config import TrackerConfig
from featmatch_ros.tracking.movers import have_crept
from featmatch_ros.tracking.state import TrackState
from support import hazards
from support.rigs import PINHOLE, image, shot

# Each hazard's last frame, and the middle and half size of its object then, less a window's reach.
OBJECTS = {
    "lorry": (15, (160, 120), (47, 62)),
    "body": (6, (185, 214), (135, 26)),
    "crossing": (9, (127, 120), (45, 120)),
}


@pytest.mark.parametrize(("name", "stereo"), [("lorry", True), ("body", True), ("crossing", False)])
def test_an_object_keeps_no_tracks_and_gets_few_new_ones(base, name, stereo):
    last, middle, half_size = OBJECTS[name]
    tracker, new_on_object = Tracker(*hazards.CAMERAS, share=base), []
    for pair in hazards.shots(name, frames=last + 1):
        tracks = tracker.update(pair.left, pair.stamp, pair.right if stereo else None)
        on_object = (np.abs(tracks.points - middle) < half_size).all(1)
        new_on_object.append(on_object.sum())
    assert np.count_nonzero(tracks.ages[on_object]) <= 1
    assert np.count_nonzero(tracks.ages[~on_object]) > 60
    assert name == "crossing" or np.mean(new_on_object[-5:]) < 8


def test_a_known_object_stays_known_when_it_changes_its_pace_and_for_longer_than_the_memory(base):
    """The lorry is known from frame 8 on, and from frame 10 on it keeps its distance."""
    tracker = Tracker(*hazards.CAMERAS, share=base)
    results = [
        tracker.update(pair.left, pair.stamp, pair.right) for pair in hazards.shots("lorry", frames=20)
    ]
    _, middle, half_size = OBJECTS["lorry"]
    on_object = [(np.abs(tracks.points - middle) < half_size).all(1).sum() for tracks in results[10:]]
    assert np.mean(on_object) < 4
    assert max(on_object) < 8


def test_an_object_that_creeps_before_a_standing_camera_loses_its_tracks(base):
    tracker, random = Tracker(*hazards.CAMERAS, share=base), np.random.default_rng(0)
    for frame in range(14):
        left, right = hazards.with_panels(0, random, ((60 + 0.3 * frame, 60), (90, 110), 16))
        tracks = tracker.update(left, frame / 10, right)
    distances = (np.abs(tracks.points - (109, 115)) - (45, 55)).max(1)
    assert np.count_nonzero(tracks.ages[distances < -8] == 13) <= 1
    assert np.count_nonzero(tracks.ages[distances > 8] == 13) > 80


@pytest.mark.parametrize("power", [1, 2], ids=["at once", "gently"])
def test_what_moves_far_behind_a_body_that_holds_most_tracks_is_the_scene(base, power):
    tracker, random, rows = Tracker(*hazards.CAMERAS, share=base), np.random.default_rng(0), []
    for frame in range(11):
        left, right = hazards.with_panels((frame / 10) ** power, random, ((0, 85), (320, 160), 30))
        tracks = tracker.update(left, frame / 10, right)
        rows.append(tracks.points[tracks.ages >= 2, 1])
    assert np.median([np.count_nonzero(each < 85) for each in rows[4:]]) > 30
    assert np.median([np.count_nonzero(each > 95) for each in rows[4:]]) < 8


@pytest.mark.parametrize(
    ("start", "step", "width"), [(40, 6, 130), (-380, 30, 320)], ids=["there", "arrives"]
)
def test_a_desk_stays_the_scene_while_something_passes_between_it_and_the_wall(base, start, step, width):
    tracker, random = Tracker(*hazards.CAMERAS, share=base), np.random.default_rng(0)
    for frame in range(14):
        passer, desk = ((start + step * frame, 0), (width, 110), 10), ((0, 105), (320, 135), 30)
        left, right = hazards.with_panels(0, random, passer, desk)
        tracks = tracker.update(left, frame / 10, right)
    assert np.count_nonzero(tracks.ages[tracks.points[:, 1] > 115] == 13) > 45


@pytest.mark.parametrize(("near", "far"), [(1, 8), (0.3, 100)])
def test_near_things_before_a_creeping_camera_have_not_crept(near, far):
    random = np.random.default_rng(0)
    points, depths = random.uniform(0, 240, (100, 2)), np.repeat([near, far], [30, 70])
    flow = np.outer(6 * near / depths, (1, 0)) + random.normal(0, 0.1, (100, 2))
    earlier = TrackState.new(0, points, PINHOLE)._replace(depths=depths)
    assert not have_crept(
        earlier, TrackState.new(0, points + flow, PINHOLE), PINHOLE, 1, TrackerConfig()
    ).size


def test_if_the_background_creeps_it_is_the_near_majority_that_ends():
    points = np.random.default_rng(0).uniform(0, 240, (100, 2))
    is_near = np.arange(100) < 70
    earlier = TrackState.new(0, points, PINHOLE)._replace(depths=np.where(is_near, 0.5, 6))
    later = TrackState.new(0, points + np.outer(~is_near, (3, 0)), PINHOLE)
    assert have_crept(earlier, later, PINHOLE, 1, TrackerConfig()).ids.tolist() == list(range(70))


def test_a_frames_mask_ends_tracks_and_holds_for_that_frame_alone(base):
    tracker, mask = Tracker(PINHOLE, share=base), np.ones((240, 320), bool)
    mask[:, 100:220] = False
    results = [tracker.update(image(n), mask=mask if n == 1 else None) for n in range(8)]
    tracked, detected = (
        [(np.abs(points[:, 0] - 159.5) < 58).sum() for points in series]
        for series in ([each.points for each in results], [each.matches.keypoints1 for each in results])
    )
    assert tracked[0] > 30
    assert tracked[1] == detected[1] == 0
    assert min(detected[2:]) > 30
    with pytest.raises(InputError, match="the mask is 160x120, but the image is 320x240"):
        tracker.update(image(9), mask=mask[::2, ::2])


def test_a_body_that_holds_many_of_the_tracks_is_not_brought_back_as_a_loss(base):
    tracker = Tracker(*hazards.CAMERAS, share=base)
    body = hazards.shots("body", frames=1)[0]
    for frame in range(5):
        left, right = (shot(4 * frame, side=side)[0].copy() for side in (0, 1))
        left[150:] = np.vstack([body.left[210:], body.left[180:]])
        right[150:] = np.vstack([body.right[210:], body.right[180:]])
        tracks = tracker.update(left, right=right)
        if frame == 0:
            first = tracker._stream.previous  # recovery would look there
    assert np.count_nonzero(first.tracks.points[:, 1] > 158) < 10
    on_body = tracks.points[:, 1] > 158
    assert np.count_nonzero(tracks.ages[on_body & tracks.has_depth]) <= 1
    assert np.count_nonzero(tracks.ages[~on_body]) > 40
