import numpy as np
import pytest

from featmatch_ros import Pose
from featmatch_ros.frontend.estimation.se3 import rigid
from featmatch_ros.io.output.result_files import ODOMETRY_HEADER, odometry_row


def cells(row):
    return dict(zip(ODOMETRY_HEADER.strip().split(","), row.strip().split(","), strict=True))


def test_a_row_of_odometry_has_the_pose_and_the_roots_of_the_traces():
    transform = rigid(np.array([0, 0, np.pi / 2]), np.array([1, 2, 3]))
    covariance = np.diag([1, 4, 4, 0.09, 0.16, 0])
    row = cells(
        odometry_row(1_500_000_001, Pose(1.5, transform, covariance, covariance, 42, False, "coasting"))
    )
    assert (row.pop("stamp"), row.pop("state")) == ("1.500000001", "coasting")
    assert list(map(float, row.values())) == pytest.approx([1, 2, 3, 0, 0, 0.5**0.5, 0.5**0.5, 3, 0.5, 42])


def test_a_lost_frame_has_only_its_stamp_and_state():
    assert list(cells(odometry_row(0, None)).values()) == ["0.000000000", "lost", *[""] * 10]
