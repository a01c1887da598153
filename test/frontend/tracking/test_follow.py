import numpy as np

from featmatch_ros.demo import scene
from featmatch_ros.frontend.tracking.follow import follow
from support.rigs import PINHOLE, image, pose
from support.tracking import corners, distances, tracked_frame, true_matches


def test_tracks_arrive_where_the_room_says_and_those_that_leave_are_no_loss(steps):
    points = corners(image(0), margin=3)
    truth = scene.transfer(points, PINHOLE, pose(0), pose(3))
    source, target = tracked_frame(image(0), 1.0, points), tracked_frame(image(3), 1.5)
    tracks, in_view = follow(steps, source, target, true_matches(0, 3), PINHOLE, 1.0)
    staying = ((truth > 1) & (truth < (318, 238))).all(1).sum()
    assert staying < len(points) - 3
    assert abs(in_view - staying) <= 2
    assert tracks.size > 0.8 * staying
    assert np.median(distances(tracks.points, truth[tracks.ids])) < 0.2
    assert np.median(distances(tracks.velocities, 2 * (truth - points)[tracks.ids])) < 0.4
    assert (tracks.ages == 1).all()
