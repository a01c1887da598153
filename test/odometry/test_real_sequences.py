"""The whole chain on excerpts of real sequences, held against release 0.2.0's accuracy."""

import pytest

from benchmarks.truth import Sequence
from featmatch_ros import FrontEnd
from featmatch_ros.evaluation.accuracy import PosePairs

MARGIN = 1.2  # over that release's ATE in metres on the same frames, for another processor's rounding


@pytest.mark.parametrize(
    ("name", "frames", "released_ate"),
    [
        pytest.param("kitti_06", range(30), 0.0638, id="stereo"),
        pytest.param("euroc_MH_01", range(0, 100, 2), 0.00402, id="stereo and IMU"),
        pytest.param("tum_fr1_rpy", range(45), 0.0058, id="RGB-D"),
    ],
)
def test_the_path_is_as_accurate_as_it_was(data, name, frames, released_ate):
    sequence = Sequence(data / "sequences" / name)
    left, right = sequence.camera_with_imu or sequence.camera, sequence.right_camera
    samples = sequence.imu_samples()
    results = []
    with FrontEnd([left, right] if right else [left], model="builtin", backend="cpu", preset="fast") as chain:
        for sample in samples:
            chain.add_imu(sample[0] / 1e9, sample[1:4], sample[4:7])
        for index in frames:
            images = [sequence.image(index, key) for key in ("file", "file_right")[: 1 + bool(right)]]
            depths = [] if right else [sequence.depth(index)]
            results.append(chain.update(images, sequence.frames[index]["stamp"], depths=depths))
        assert chain.odometry.imu_problem == ""
    assert {result.status.state for result in results} == {"tracking"}
    assert {result.tracks[0].imu is not None for result in results[1:]} == {len(samples) > 0}
    truth = [sequence.motion(index, frames[0]) for index in frames]
    ate = PosePairs.of([result.pose.transform for result in results], truth).ate()
    assert ate < MARGIN * released_ate
