import numpy as np

from support.rigs import image
from support.tracking import corners, matches_between, tracked_frame

NONE = np.zeros((0, 2), np.float32)
EVERYWHERE = np.random.default_rng(0).uniform((12, 12), (308, 228), (900, 2))
BUNCHED = EVERYWHERE[:300] / 3 + 10
BLANK = np.zeros((240, 320), np.uint8)


def counts_per_block(seeds):
    return np.unique(seeds // 80, axis=0, return_counts=True)[1]


def test_the_budget_is_spread_though_the_best_keypoints_lie_in_one_corner(steps):
    points = np.vstack([BUNCHED, EVERYWHERE[300:]])
    seeds = steps.seed(tracked_frame(BLANK), matches_between(points, points), NONE, 96).points
    assert len(seeds) == 96
    assert len(counts_per_block(seeds)) == 12
    assert counts_per_block(seeds).max() <= 16


def test_where_one_object_has_all_the_keypoints_corners_fill_the_rest_but_not_the_mask(steps):
    frame = tracked_frame(image(0))
    frame.view.mask = np.ones_like(BLANK)
    frame.view.mask[160:, 240:] = 0
    seeds = steps.seed(frame, matches_between(BUNCHED, BUNCHED), NONE, 96).points
    assert len(counts_per_block(seeds)) == 11
    assert counts_per_block(seeds).max() <= 16
    elsewhere = seeds[(seeds > 120).any(1)]
    gaps = np.linalg.norm(elsewhere[:, None] - corners(image(0), 600, 2), axis=2).min(1)
    assert np.median(gaps) < 3.5


def test_seeds_keep_their_distance_from_tracks_and_from_each_other(steps):
    frame = tracked_frame(BLANK, 0, EVERYWHERE[:40])
    kept, seeds = steps.seed(frame, matches_between(EVERYWHERE, EVERYWHERE), NONE, 96)
    gaps = np.linalg.norm(seeds[:, None] - np.vstack([EVERYWHERE[kept], seeds]), axis=2)
    assert len(kept) + len(seeds) == 96
    assert np.sort(gaps, axis=1)[:, 1].min() > 9


def test_no_track_starts_where_the_motion_is_about_to_take_it_out_of_view(steps):
    seeds = steps.seed(
        tracked_frame(BLANK), matches_between(EVERYWHERE - (10, 0), EVERYWHERE), NONE, 60
    ).points
    assert len(seeds) == 60
    assert seeds[:, 0].max() < 320 - 5 * 10


def test_no_track_starts_on_a_moving_object(steps):
    seeds = steps.seed(tracked_frame(BLANK), matches_between(EVERYWHERE, EVERYWHERE), BUNCHED[:40], 96).points
    assert len(seeds) == 96
    assert not (seeds < (105, 80)).all(1).any()


def test_of_two_tracks_that_meet_the_older_stays(steps):
    points = np.float32([[50, 50], [200, 100], [52, 51], [90, 200]])
    nothing = matches_between(NONE, NONE)
    assert steps.seed(tracked_frame(BLANK, 0, points), nothing, NONE, 96).kept.tolist() == [0, 1, 3]
    assert steps.seed(tracked_frame(BLANK, 0, points), nothing, NONE, 2).kept.tolist() == [0, 1]


def test_a_candidate_that_is_passed_over_keeps_no_other_away(steps):
    in_a_row = np.float32([[100, 100], [110, 100], [120, 100]])
    seeds = steps.seed(tracked_frame(BLANK), matches_between(in_a_row, in_a_row), NONE, 20).points
    assert seeds.tolist() == [[100, 100], [120, 100]]
