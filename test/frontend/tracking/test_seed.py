import numpy as np

from support.tracking import matches_between

NONE = np.zeros((0, 2), np.float32)
EVERYWHERE = np.random.default_rng(0).uniform((12, 12), (308, 228), (900, 2))


def test_the_budget_is_spread_though_the_best_keypoints_lie_in_one_corner(steps):
    points = np.vstack([EVERYWHERE[:300] / 3 + 10, EVERYWHERE[300:]])
    seeds = steps.seed(matches_between(points, points), NONE, 96)
    _, counts = np.unique(seeds // 80, axis=0, return_counts=True)
    assert len(seeds) == 96
    assert len(counts) == 12
    assert counts.max() <= 24


def test_seeds_keep_their_distance_from_tracks_and_from_each_other(steps):
    taken = np.float32(EVERYWHERE[:40])
    seeds = steps.seed(matches_between(EVERYWHERE, EVERYWHERE), taken, 96)
    gaps = np.linalg.norm(seeds[:, None] - np.vstack([taken, seeds]), axis=2)
    assert len(seeds) == 56
    assert np.sort(gaps, axis=1)[:, 1].min() > 6


def test_no_track_starts_where_the_motion_is_about_to_take_it_out_of_view(steps):
    seeds = steps.seed(matches_between(EVERYWHERE - (10, 0), EVERYWHERE), NONE, 60)
    assert len(seeds) == 60
    assert seeds[:, 0].max() < 320 - 5 * 10


def test_of_two_tracks_that_meet_the_older_stays(steps):
    points = np.float32([[50, 50], [200, 100], [52, 51], [90, 200]])
    assert steps.thin(points, (320, 240), 96).tolist() == [0, 1, 3]
    assert steps.thin(points[[0, 1, 3]], (320, 240), 2).tolist() == [0, 1]
