import csv
import io
import resource
from contextlib import closing

import numpy as np
import pytest

from featmatch_ros import InputError, Pose
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.output.result_files import ODOMETRY_HEADER, GrowingFile, add_kitti_pose, odometry_row
from featmatch_ros.odometry.status import State


def cells(row):
    (found,) = csv.DictReader(io.StringIO(ODOMETRY_HEADER + row))
    return found


def test_a_row_of_odometry_has_the_pose_and_the_roots_of_the_traces():
    transform = rigid(np.array([0, 0, np.pi / 2]), np.array([1, 2, 3]))
    covariance = np.diag([1, 4, 4, 0.09, 0.16, 0])
    pose = Pose(0, transform, covariance, np.arange(6.0), covariance, State.COASTING, 42, False)
    row = cells(odometry_row(1_500_000_001, pose, "", has_rate=True))
    assert (row.pop("stamp"), row.pop("state"), row.pop("reason")) == ("1.500000001", "coasting", "")
    assert list(map(float, row.values())) == pytest.approx(
        [1, 2, 3, 0, 0, 0.5**0.5, 0.5**0.5, 3, 0.5, 42, 0, 1, 2, 3, 4, 5]
    )


@pytest.mark.parametrize(
    ("reason", "cell"), [('dark, or "covered"', 'dark, or "covered"'), ("=1+1", "'=1+1")]
)
def test_a_lost_frame_has_only_its_stamp_its_state_and_the_reason_as_text(reason, cell):
    row = cells(odometry_row(0, None, reason, has_rate=True))
    assert list(row.values()) == ["0.000000000", "lost", *[""] * 10, cell, *[""] * 6]


def test_the_kitti_files_keep_the_same_rows_on_a_full_disk(tmp_path):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with (
        closing(GrowingFile(tmp_path / "poses", "")) as poses,
        closing(GrowingFile(tmp_path / "frames", "")) as frames,
        pytest.raises(InputError, match="cannot write"),
    ):
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, before[1]))
        try:
            for frame in range(3):
                add_kitti_pose(poses, frames, frame, np.eye(4))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert np.loadtxt(tmp_path / "poses").shape == (2, 12)
    assert (tmp_path / "frames").read_text() == "0\n1\n"
