import numpy as np
import pytest

from featmatch_ros.evaluation.accuracy import PosePairs
from featmatch_ros.geometry.se3 import exp, rigid
from support.results import copy_of, edit_table, write_kitti, write_tum
from support.synthetic import drive, walk

ELSEWHERE = rigid(np.array([0.3, -2.0, 1.0]), np.array([40.0, -3, 7]))


def evo_statistics(metric, reference, estimate):
    metric.process_data((reference, estimate))
    return metric.get_all_statistics()


@pytest.mark.parametrize(("run", "path", "frames"), [("good", walk, 60), ("lost", drive, 30)])
def test_the_figures_are_evos(run, path, frames, request, tmp_path, monkeypatch, figures):
    monkeypatch.setenv("HOME", str(tmp_path))  # evo writes its settings there
    pytest.importorskip("evo")
    from evo.core import metrics, sync
    from evo.tools.file_interface import read_tum_trajectory_file

    folder = request.getfixturevalue(run)
    truth = write_tum(tmp_path / "truth.txt", lambda time: ELSEWHERE @ path(time), np.arange(frames) / 10)
    ours = figures(folder, "--truth", truth)
    pair = sync.associate_trajectories(*map(read_tum_trajectory_file, (truth, folder / "trajectory.txt")))
    reference, estimate = pair
    assert (ours["compared_poses"], ours["path_m"]) == pytest.approx(
        (estimate.num_poses, reference.path_length)
    )

    relations = metrics.PoseRelation.translation_part, metrics.PoseRelation.rotation_angle_deg
    ends = [evo_statistics(metrics.RPE(each, estimate.num_poses - 1), *pair)["max"] for each in relations]
    assert [ours["end_error_m"], ours["end_error_deg"]] == pytest.approx(ends, rel=1e-4)

    estimate.align(reference)
    ape = evo_statistics(metrics.APE(), *pair)
    assert ours["ate_m"] > 1e-4
    assert (ours["ate_m"], ours["max_error_m"]) == pytest.approx((ape["rmse"], ape["max"]), rel=1e-6)


def test_the_drift_is_evos_relative_error_per_distance(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    pytest.importorskip("evo")
    from evo.core import metrics
    from evo.core.trajectory import PosePath3D

    random = np.random.default_rng(0)
    true = [exp(np.array([0, 0, 1, 0, 0.02, 0]) * step) for step in range(42)]  # a quarter is 11 steps
    estimated = [pose @ exp(random.normal(0, 0.01, 6)) for pose in true]
    paths = PosePath3D(poses_se3=true), PosePath3D(poses_se3=estimated)
    relations = metrics.PoseRelation.translation_part, metrics.PoseRelation.rotation_angle_deg
    means = [evo_statistics(metrics.RPE(each, 11, all_pairs=True), *paths)["mean"] for each in relations]
    assert PosePairs.of(estimated, true).drift() == pytest.approx(
        np.divide(means, paths[0].path_length * 11 / 41)
    )


def test_a_known_scale_error_gives_its_drift_and_ate():
    true = [rigid(np.eye(3), [0, 0, step]) for step in range(11)]
    pairs = PosePairs.of([ELSEWHERE @ rigid(np.eye(3), 1.02 * pose[:3, 3]) for pose in true], true)
    assert pairs.drift() == pytest.approx((0.02, 0), abs=1e-9)
    assert (pairs.scale(), pairs.ate()) == pytest.approx((1.02, 0.02 * np.sqrt(10)))


def test_a_mirrored_path_is_not_fitted_by_a_reflection():
    true = [walk(time) for time in range(20)]
    mirrored = [rigid(np.eye(3), pose[:3, 3] * (1, -1, 1)) for pose in true]
    assert PosePairs.of(mirrored, true).ate() > 0.05


def test_an_overconfident_covariance_shows(good, tmp_path, figures):
    truth = write_kitti(tmp_path / "truth.txt", walk, 60)
    sure = copy_of(good, tmp_path / "sure")
    edit_table(
        sure / "odometry.csv",
        lambda rows: [row | {"position_sigma": float(row["position_sigma"]) / 1000} for row in rows],
    )
    honest, overconfident = figures(good, sure, "--truth", truth)["runs"]
    assert honest["position_within_covariance"] > 0.95 > 0.05 > overconfident["position_within_covariance"]
    assert honest["rotation_within_covariance"] == overconfident["rotation_within_covariance"] > 0.95
