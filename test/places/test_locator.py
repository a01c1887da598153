"""Which recognised places are believed, on poses alone."""

import numpy as np
import pytest

from featmatch_ros.demo.hall import Route
from featmatch_ros.odometry.waypoint import UncertainPose
from support.plan import Robot

LAP = Route([(0, 0), (0, 6), (8, 6), (8, -6), (0, -6)])
PITCH = 3.6
# Up the aisle at x = 0, round by the left, up its twin, and round by the right.
AISLES = Route([(0, -1), (0, 12), (-6, 12), (-6, -4), (PITCH, -4), (PITCH, 12), (9, 12), (9, -8), (0, -8)])
IN_TWIN, PAST_TWIN = 47.0, 58.0  # metres along them


def as_first_aisle(pose):
    seen = pose.copy()
    if abs(pose[0, 3] - PITCH) < 1 and -1 < pose[2, 3] < 10:
        seen[0, 3] -= PITCH
    return seen


@pytest.mark.parametrize("seed", range(2))
def test_a_loop_mends_the_whole_path_and_further_laps_add_no_place(seed):
    robot = Robot(LAP, drift=8, seed=seed)
    drifted = robot.drive(LAP.length - 3, 0.4, is_blind=True).max()
    assert robot.drive(3.2)[-1] < 0.05 < drifted / 4
    assert robot.path_errors().max() < drifted / 1.3
    robot.drive(LAP.length, 0.4)
    places, edges = len(robot.graph), len(robot.graph.edges)
    assert robot.drive(LAP.length).max() < drifted
    assert len(robot.graph) <= places + 1
    assert len(robot.graph.edges) < edges + places / 2


def test_a_correction_that_could_be_a_twin_waits_until_it_has_held_for_as_far():
    robot = Robot(LAP, doubt=100)
    robot.drive(20, is_blind=True)
    robot.travel.transform[0, 3] -= 3  # across the way at the start, and within the errors that it claims
    robot.drive(LAP.length - 22, is_blind=True)
    assert robot.drive(6)[-1] > 2.5
    assert robot.drive(8)[-1] < 0.5
    assert robot.locator.counts["loops"] > 0 == robot.locator.counts["relocalised"]


@pytest.mark.parametrize(("doubt", "is_refused"), [(2, True), (100, False)])
def test_a_twin_aisle_folds_nothing_however_little_the_odometry_claims(doubt, is_refused):
    robot = Robot(AISLES, as_first_aisle, doubt)
    robot.drive(IN_TWIN - 8, is_blind=True)
    assert robot.drive(PAST_TWIN - IN_TWIN + 8).max() < PITCH / 4
    assert bool(robot.locator.counts["refused"]) == is_refused
    assert robot.drive(AISLES.length - PAST_TWIN + 10).max() < PITCH / 4
    assert robot.path_errors().max() < PITCH / 4


def test_a_twin_is_not_believed_merely_because_the_places_just_passed_go_unrecognised():
    robot = Robot(AISLES, as_first_aisle)
    robot.drive(IN_TWIN + 2)
    robot.looks = {node: pose for node, pose in robot.looks.items() if node < len(robot.graph) - 8}
    assert robot.drive(0.6, 0.1).max() < PITCH / 4


@pytest.fixture
def among_twins():
    robot = Robot(AISLES, as_first_aisle, doubt=100)
    robot.drive(PAST_TWIN + 8, is_blind=True)
    robot.restart(IN_TWIN)
    return robot


def test_a_start_in_a_twin_aisle_is_not_located_before_its_end(among_twins):
    assert np.isnan(among_twins.drive(3)).all()
    assert among_twins.locator.is_ambiguous
    errors = among_twins.drive(14)
    assert np.nanmax(errors) < 0.5
    assert errors[-1] < 0.5


def test_a_hint_chooses_among_twins_and_another_overrules_it_but_neither_locates_alone(among_twins):
    robot = among_twins

    def hinted(aside):
        pose = AISLES.pose(robot.metres)
        pose[0, 3] += aside
        robot.locator.hint(UncertainPose(pose, 0.25 * np.eye(6)), robot.waypoint)
        return robot.drive(0.2, 0.1)[-1]

    assert np.isnan(hinted(20))
    assert hinted(-PITCH + 0.5) == pytest.approx(PITCH, abs=0.5)
    assert hinted(0.5) < 0.5
    assert hinted(20) < 0.5


def test_the_stretch_after_a_loss_is_mended_once_a_place_is_recognised():
    robot = Robot(LAP)
    robot.drive(10)
    robot.carry(LAP.length - 9)
    assert robot.drive(5)[0] > 5
    assert robot.locator.tie.seen_from(0, robot.graph).is_guessed
    robot.drive(6)
    assert not robot.locator.tie.seen_from(0, robot.graph).is_guessed
    assert robot.path_errors().max() < 0.1
    assert robot.locator.counts["relocalised"] == 1


def test_a_loss_in_a_twin_aisle_does_not_put_the_rig_in_the_other():
    robot = Robot(AISLES, as_first_aisle)
    robot.drive(IN_TWIN + 1)
    robot.carry(robot.metres + 0.5)
    assert robot.drive(8).max() < 0.7


@pytest.mark.parametrize("metres", [1.0, 15.0])
def test_a_rig_that_is_moved_unnoticed_is_located_anew(metres):
    robot = Robot(LAP)
    robot.drive(LAP.length + 3)
    robot.carry(robot.metres + metres, is_noticed=False)
    assert robot.drive(0.5, 0.1)[-1] < 0.2


def test_a_map_that_is_only_used_does_not_change():
    robot = Robot(LAP, drift=3)
    robot.drive(LAP.length / 2)
    before = robot.graph.nodes.rows.copy(), robot.graph.changes
    robot.restart(5.0)
    robot.locator.extend = False
    errors = robot.drive(LAP.length)
    assert errors[0] < 0.1
    assert errors[-1] < 0.1
    assert np.array_equal(robot.graph.nodes.rows, before[0])
    assert robot.graph.changes == before[1]


def test_a_part_of_a_view_locates_nothing_but_confirms_a_whole_one():
    robot = Robot(LAP)
    robot.drive(0.8)  # one place, so that it takes two views
    robot.restart(0.1)
    errors = []
    for robot.coverage in (0.4, 0.4, 0.9, 0.4):
        errors.append(robot.look())
    assert np.isnan(errors[:3]).all()
    assert errors[3] < 0.05


def test_one_frame_between_two_losses_is_put_where_its_lone_link_has_it():
    robot = Robot(LAP)
    robot.drive(0.8)
    robot.carry(0.9)
    robot.travel = UncertainPose(LAP.pose(-1))
    assert robot.look() > 1.5
    assert robot.path_errors().max() < 0.05


def test_links_that_are_too_vague_to_tell_two_spots_apart_move_nothing():
    robot = Robot(LAP)
    robot.link_sigmas = 40 * robot.link_sigmas
    assert robot.drive(8, 0.2).max() < 0.1
    assert not robot.locator.counts["refused"]
