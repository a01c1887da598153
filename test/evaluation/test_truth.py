"""Truths as users save them, and those that must be refused."""

import numpy as np
import pytest

from featmatch_ros.evaluation.accuracy import PosePairs
from featmatch_ros.evaluation.agreement import Agreement
from featmatch_ros.evaluation.figures import evaluate
from featmatch_ros.evaluation.truth_file import read_truth
from featmatch_ros.geometry.se3 import exp, inverse, rigid
from support.results import as_text, copy_of, edit_table, pose_rows, write_kitti, write_run, write_tum
from support.synthetic import drive, parked, stream, walk

TIMES = np.arange(60) / 10
KEYS = "ate_m", "drift_percent", "drift_deg_per_m", "end_error_deg"
MOUNTING = rigid(np.array([0.02, -0.01, 1.56]), np.array([-0.02, -0.06, 0.01]))
EUROC_HEADER = (
    "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z [], "
    "v_RS_R_x [m s^-1], v_RS_R_y [m s^-1], v_RS_R_z [m s^-1], b_w_RS_S_x [rad s^-1], b_w_RS_S_y [rad s^-1], "
    "b_w_RS_S_z [rad s^-1], b_a_RS_S_x [m s^-2], b_a_RS_S_y [m s^-2], b_a_RS_S_z [m s^-2]\n"
)
ECHO_HEADER = (
    "%time,field.header.seq,field.header.stamp,field.header.frame_id,field.pose.position.x,"
    "field.pose.position.y,field.pose.position.z,field.pose.orientation.x,field.pose.orientation.y,"
    "field.pose.orientation.z,field.pose.orientation.w\n"
)
TUM = pose_rows(walk, TIMES)
EUROC = pose_rows(walk, TIMES, "wxyz", nanoseconds=True)
KITTI = [[f"{number:.9e}" for number in walk(time).flat] for time in TIMES]
SAVED = {
    "tum": as_text(TUM).encode(),
    "tum from Windows": ("# ground truth\n" + as_text(TUM, "\t")).replace("\n", "\r\n").encode("utf-8-sig"),
    "tum in UTF-16": as_text(TUM).encode("utf-16"),
    "tum with commas": as_text(TUM, ", ").encode(),
    "tum with decimal commas": as_text(TUM, ";").replace(".", ",").encode(),
    "tum reversed": as_text(TUM[::-1]).encode(),
    "tum with a repeated row": as_text(TUM[:9] + TUM[8:]).encode(),
    "w first by its header": ("t x y z qw qx qy qz\n" + as_text(pose_rows(walk, TIMES, "wxyz"))).encode(),
    "euroc": (EUROC_HEADER + as_text([row + ["0"] * 9 for row in EUROC], ",")).encode(),
    "euroc without a header": as_text(EUROC, ",").encode(),
    "euroc with spaces": ("# time [ns] x y z q_w q_x q_y q_z\n" + as_text(EUROC)).encode(),
    "rostopic echo": (
        ECHO_HEADER
        + as_text([["17", "3", row[0], "map", *row[1:]] for row in pose_rows(walk, TIMES, "xyzw", True)], ",")
    ).encode(),
    "millimetres": (
        "t,x [mm],y [mm],z [mm],qx,qy,qz,qw\n"
        + as_text(
            [[row[0], *(f"{1000 * float(cell):.6f}" for cell in row[1:4]), *row[4:]] for row in TUM], ","
        )
    ).encode(),
    "a message's fields as paths": (
        "header/stamp/sec header/stamp/nanosec position/x position/y position/z "
        "orientation/x orientation/y orientation/z orientation/w\n"
        + as_text([[*row[0].split("."), *row[1:]] for row in TUM])
    ).encode(),
    "kitti": as_text([row[:12] for row in KITTI]).encode(),
    "kitti with commas and a BOM": as_text([row[:12] for row in KITTI], ",").encode("utf-8-sig"),
    "whole matrices": as_text(KITTI).encode(),
}


def changed(rows, index, row):
    return as_text([*rows[:index], row, *rows[index + 1 :]])


def scaled(path, factor):
    return lambda time: rigid(path(time)[:3, :3], factor * path(time)[:3, 3])


def accuracy(figures):
    return [figures[key] for key in KEYS]


@pytest.fixture(scope="module")
def poses(good, tmp_path_factory):
    """The good run without its tracks, which take the most time to read."""
    folder = copy_of(good, tmp_path_factory.mktemp("runs") / "poses")
    edit_table(
        folder / "tracks.csv", lambda rows: list({row["frame"]: row | {"camera": 0} for row in rows}.values())
    )
    return folder


@pytest.fixture(scope="module")
def exact(poses, tmp_path_factory):
    truth = read_truth(write_tum(tmp_path_factory.mktemp("truth") / "exact.txt", walk))
    found = accuracy(evaluate(poses, "exact", truth).figures)
    assert 0 < found[0] < 0.01
    return pytest.approx(found, rel=1e-3)


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_figures(form, poses, exact, tmp_path, figures):
    (tmp_path / "truth").write_bytes(SAVED[form])
    found = figures(poses, "--truth", tmp_path / "truth")
    assert (accuracy(found), found["warnings"]) == (exact, [])


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (as_text(pose_rows(walk, TIMES, "xyzw", nanoseconds=True)), "w at the other end"),
        (as_text(pose_rows(walk, TIMES, "wxyz")), "w at the other end"),
        (as_text(pose_rows(lambda time: inverse(walk(time)), TIMES)), "it is inverted"),
    ],
    ids=["ns with w last", "seconds with w first", "world to camera"],
)
def test_another_convention_is_recognised_and_named(text, warning, poses, exact, tmp_path, figures):
    (tmp_path / "truth").write_text(text)
    found = figures(poses, "--truth", tmp_path / "truth")
    assert accuracy(found) == exact
    assert [warning in each for each in found["warnings"]] == [True]


def test_eurocs_own_truth_is_moved_from_the_body_to_the_camera(poses, exact, tmp_path, figures):
    truth = tmp_path / "mav0/state_groundtruth_estimate0/data.csv"
    for folder in (truth.parent, tmp_path / "mav0/cam0"):
        folder.mkdir(parents=True)
    (tmp_path / "mav0/cam0/sensor.yaml").write_text(
        f"T_BS: {{cols: 4, rows: 4, data: {MOUNTING.ravel().tolist()}}}\nresolution: [752, 480]\n"
        "camera_model: pinhole\nintrinsics: [458, 457, 367, 248]\ndistortion_model: radial-tangential\n"
        "distortion_coefficients: [-0.28, 0.07, 0, 0]\n"
    )
    truth.write_text(
        as_text(pose_rows(lambda time: walk(time) @ inverse(MOUNTING), TIMES, "wxyz", True), ",")
    )
    found = figures(poses, "--truth", truth)
    assert accuracy(found) == exact
    assert "moved to the camera" in found["warnings"][0]


@pytest.mark.parametrize(
    ("path", "warning"),
    [
        (lambda time: walk(time) @ rigid(MOUNTING[:3, :3], np.zeros(3)), "axes are 89° from the camera's"),
        (lambda time: rigid(np.eye(3), walk(time)[:3, 3]), "orientation never changes"),
        (lambda time: rigid(walk(3 * time + 11)[:3, :3], walk(time)[:3, 3]), "turns otherwise"),
    ],
)
def test_orientations_that_are_not_the_cameras_leave_only_the_ate(path, warning, poses, tmp_path, figures):
    found = figures(poses, "--truth", write_tum(tmp_path / "truth", path))
    assert found["ate_m"] < 0.01
    assert found["drift_percent"] is found["position_within_covariance"] is None
    assert warning in found["warnings"][0]


def test_a_truth_at_another_rate_is_interpolated_but_not_across_a_gap(poses, tmp_path, figures):
    exact = figures(poses, "--truth", write_tum(tmp_path / "exact", walk))
    times = np.arange(-0.013, 6, 1 / 33)
    whole = figures(poses, "--truth", write_tum(tmp_path / "whole", walk, times))
    assert whole["compared_poses"] == 60
    assert whole["ate_m"] == pytest.approx(exact["ate_m"], abs=1e-4)  # the nearest pose is 7 mm off
    holed = figures(
        poses, "--truth", write_tum(tmp_path / "holed", walk, times[(times < 2.05) | (times > 2.95)])
    )
    assert holed["compared_poses"] == 51
    assert holed["warnings"] == ["the truth covers only 51 of the 60 poses"]


def test_kittis_rows_follow_the_stride(tmp_path, figures, refusal):
    folder = write_run(tmp_path / "run", stream(lambda time: walk(3 * time), 10), options={"stride": 3})
    for count, rate in ((28, 10), (30, 10), (10, 10 / 3)):
        assert figures(folder, "--truth", write_kitti(tmp_path / "truth", walk, count, rate))["ate_m"] < 0.01
    for count in (27, 31):
        truth = write_kitti(tmp_path / "truth", walk, count)
        assert f"{count} poses without times, and the run has 10 frames at a stride of 3" in refusal(
            "evaluate", folder, "--truth", truth
        )


def test_kittis_rows_count_lost_frames(lost, tmp_path, figures):
    by_time = figures(lost, "--truth", write_tum(tmp_path / "tum", drive))
    by_row = figures(lost, "--truth", write_kitti(tmp_path / "kitti", drive, 30))
    assert by_row["compared_poses"] == 30 - by_row["states"]["lost"]["frames"] < 27
    assert accuracy(by_row) == pytest.approx(accuracy(by_time), rel=1e-3)


def test_kittis_rows_skip_an_image_that_could_not_be_read(tmp_path, figures):
    folder = write_run(tmp_path / "run", stream(lambda time: walk(time + 0.1 * (time > 0.45)), 19))

    def named(row):
        return row | {"image": f"{int(row['frame']) + (int(row['frame']) >= 5):06d}.png"}

    edit_table(folder / "tracks.csv", lambda rows: list(map(named, rows)))
    assert figures(folder, "--truth", write_kitti(tmp_path / "truth", walk, 20))["ate_m"] < 0.005


def test_a_run_that_was_cut_short_takes_the_first_of_kittis_rows(poses, exact, tmp_path, figures):
    folder = copy_of(poses, tmp_path / "cut", complete=False, frames=0)
    found = figures(folder, "--truth", write_kitti(tmp_path / "truth", walk, 90))
    assert accuracy(found) == exact
    assert "cannot show that it belongs" in found["warnings"][1]


REFUSED = {
    "holds no poses": "",
    "no poses": "<html>Not found</html>\n",
    "line 60: this row has 3 columns": as_text(TUM)[: -len(" ".join(TUM[-1][3:])) - 2],
    "line 8: column 2": changed(TUM, 7, [TUM[7][0], "nan", *TUM[7][2:]]),
    "line 8: a number is too large": changed(TUM, 7, [TUM[7][0], "1e999", *TUM[7][2:]]),
    "line 8: the quaternion's length": changed(TUM, 7, TUM[7][:4] + ["0"] * 4),
    "line 61: the time goes back": as_text(TUM + TUM),
    "is too large for a time": changed(TUM, 59, ["1e40", *TUM[59][1:]]),
    "too few digits": as_text([[f"{float(row[0]):e}", *row[1:]] for row in TUM]),
    "damaged row at its start": changed(TUM, 0, ["oops", *TUM[0][1:]]),
    "has 7 columns": as_text([row[1:] for row in TUM]),
    "line 1: this is no KITTI pose": as_text([row + ["0"] * 4 for row in pose_rows(walk, TIMES - 1.7e9)]),
    "59 poses without times": as_text([row[:12] for row in KITTI[1:]]),
    "at the time of 0 of the 60 frames": as_text(pose_rows(walk, TIMES + 100)),
    "at the time of 0": as_text(pose_rows(walk, [-50, 50])),
    "does it move as the run does": as_text(pose_rows(drive, TIMES)),
    "does it move as": as_text(pose_rows(lambda time: walk(3 * time + 11), TIMES)),
    "does it move": as_text(pose_rows(parked, TIMES)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_damaged_or_unrelated_truth_gets_one_message(message, poses, tmp_path, refusal):
    (tmp_path / "truth").write_text(REFUSED[message])
    assert message in refusal(
        "evaluate", poses, "--truth", tmp_path / "truth", "--json", tmp_path / "out.json"
    )
    assert not (tmp_path / "out.json").exists()


def test_a_truth_that_is_missing_or_no_text_gets_one_message(poses, tmp_path, refusal):
    (tmp_path / "noise").write_bytes(np.random.default_rng(0).bytes(5000))
    for path in (tmp_path / "missing", tmp_path, tmp_path / "noise"):
        assert str(path) in refusal("evaluate", poses, "--truth", path)


@pytest.mark.parametrize("factor", [0.2, 1000])
def test_a_run_of_the_wrong_scale_gets_its_figures_and_a_warning(factor, poses, tmp_path, figures):
    found = figures(poses, "--truth", write_tum(tmp_path / "truth", scaled(walk, factor)))
    assert found["scale"] == pytest.approx(1 / factor, rel=0.01)
    assert "times the truth's size" in found["warnings"][0]


def test_the_scale_is_not_blamed_for_motion_that_a_loss_has_missed(poses, tmp_path, figures):
    def resume_elsewhere(rows):
        lost = [dict.fromkeys(row, "") | {"stamp": row["stamp"], "state": "lost"} for row in rows[29:31]]
        return rows[:29] + lost + [row | {"x": float(row["x"]) + 5} for row in rows[31:]]

    folder = copy_of(poses, tmp_path / "run")
    edit_table(folder / "odometry.csv", resume_elsewhere)
    found = figures(folder, "--truth", write_tum(tmp_path / "truth", walk))
    assert found["scale"] > 1.5
    assert not any("times the truth's size" in warning for warning in found["warnings"])


def test_a_straight_drive_whose_heading_drifts_is_not_refused():
    paths = [integrated(np.tile([0, 0, 1, 0, yaw, 0], (100, 1))) for yaw in (np.radians(0.6), 1e-5)]
    agreement = Agreement(PosePairs(*paths), np.arange(101), 10)
    assert not agreement.is_unrelated()


def test_a_truth_for_images_without_times_is_refused(poses, tmp_path, refusal):
    folder = copy_of(poses, tmp_path / "run")
    edit_table(folder / "odometry.csv", lambda rows: [row | {"vx": ""} for row in rows])
    assert "--fps" in refusal("evaluate", folder, "--truth", write_tum(tmp_path / "truth", walk))


def test_a_trusted_truth_gives_a_failed_run_its_figures(poses, tmp_path, figures, refusal):
    truth = write_tum(tmp_path / "truth", drive)
    assert "--trust-truth" in refusal("evaluate", poses, "--truth", truth)
    assert figures(poses, "--truth", truth, "--trust-truth")["ate_m"] > 1


@pytest.mark.parametrize(("speed", "is_same_road"), [(1.0, True), (1.5, True), (1.15, False), (1.5, False)])
def test_straight_drives_are_told_apart_by_how_they_sway(speed, is_same_road):
    for seed in range(10):
        random = np.random.default_rng(seed)
        sways = np.diff(random.normal(0, [0] * 3 + [0.002] * 3, (2, 51, 6)), axis=1)
        noise = random.normal(0, [0.005] * 3 + [0.0001] * 3, (50, 6))
        estimated = sways[0] + noise + [0, 0, speed, 0, 0, 0]
        true = sways[0 if is_same_road else 1] + [0, 0, 1, 0, 0, 0]
        pairs = PosePairs(integrated(estimated), integrated(true))
        assert Agreement(pairs, np.arange(51), 10).is_unrelated() != is_same_road


def integrated(twists):
    poses = [np.eye(4)]
    for twist in twists:
        poses.append(poses[-1] @ exp(twist))
    return np.array(poses)


def wander(random, forward):
    """Twists [100, 6] of ten seconds: hand-held, or with `forward` metres a frame those of a vehicle."""
    waves = np.sin(np.arange(100)[:, None] * random.uniform(0.03, 0.2, 6) + random.uniform(0, 7, 6))
    sizes = [0, 0, 0.3 * forward, 0.002, 0.03, 0.002] if forward else [0.05] * 3 + [0.03] * 3
    return waves * sizes + [0, 0, forward, 0, 0, 0]


@pytest.mark.parametrize("forward", [0, 1])
def test_over_100_seeds_no_poor_run_is_refused_and_most_other_paths_are(forward):
    poor, other = [], []
    for seed in range(100):
        random = np.random.default_rng(seed)
        true = wander(random, forward)
        # A wrong scale, a heading that drifts by 17° in all, noise, and a jump.
        twists = true * np.repeat([random.uniform(0.5, 2), 1], 3) + [0, 0, 0, 0, 0.003, 0]
        twists += random.normal(0, [0.02] * 3 + [0.003] * 3, true.shape)
        twists[50] += random.normal(0, [2] * 3 + [0.5] * 3)
        for verdicts, estimated in ((poor, twists), (other, wander(random, forward))):
            pairs = PosePairs(integrated(estimated), integrated(true))
            verdicts.append(Agreement(pairs, np.arange(101), 10).is_unrelated())
    assert not any(poor)
    assert np.mean(other) >= 0.7
