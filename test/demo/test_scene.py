import numpy as np
import pytest

from featmatch_ros.demo import hall, scene, scene_bag
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.recordings.recording import open_recording


def test_an_imu_on_a_turntable_reads_the_rate_gravity_and_the_centripetal_force():
    def turntable(seconds):
        return rigid(np.array([0, 2 * seconds, 0]), np.zeros(3))

    # Half a metre ahead of the axis, with x to the right, y forward and z up.
    mounting = rigid(np.array([np.pi / 2, 0, 0]), np.array([0, 0, 0.5]))
    gyro, accel = scene.imu_reading(turntable, 0.7, mounting)
    assert gyro == pytest.approx([0, 0, -2], abs=1e-4)
    assert accel == pytest.approx([0, -0.5 * 2**2, 9.81], abs=1e-4)


def test_the_bags_imu_integrates_to_the_true_motion(room_bag):
    recording = open_recording(room_bag, stereo=True)
    mounting = recording.cameras[0].imu.camera_from_imu
    samples = [sample for frame in recording.frames() for sample in frame.imu]
    step = scene_bag.IMU_PERIOD_NS / 1e9
    pose = scene.walk(0) @ mounting
    velocity = ((scene.walk(1e-4) - scene.walk(-1e-4)) @ mounting)[:3, 3] / 2e-4
    for sample in samples[1:]:
        acceleration = pose[:3, :3] @ (sample.accel - scene_bag.ACCEL_BIAS) + scene.GRAVITY
        pose[:3, 3] += (velocity + acceleration * step / 2) * step
        velocity += acceleration * step
        pose = pose @ rigid((sample.gyro - scene_bag.GYRO_BIAS) * step, np.zeros(3))
    assert pose == pytest.approx(scene_bag.true_pose(samples[-1].stamp_ns) @ mounting, abs=2e-3)


def test_the_halls_depths_are_exact_its_routes_close_and_its_aisles_are_twins():
    camera = scene.stereo_rig(160, 100)[0]
    room, route = hall.twin_aisles(length=6.0)
    assert np.allclose(route.pose(route.length - 1e-9), route.pose(0), atol=1e-6)
    (first, depth), (second, _) = (room.render(camera, rigid(np.zeros(3), [x, 0, 1])) for x in (0, 3.6))
    assert depth[50, 80] == pytest.approx(9.0, abs=1e-3)
    assert depth[50, 0] == pytest.approx(1.2 * camera.fx / camera.cx, abs=1e-3)
    assert depth[99, 80] == pytest.approx(hall.FLOOR * camera.fy / camera.cy, abs=1e-3)
    differences = np.abs(first.astype(int) - second)
    assert differences[:, :50].max() <= 1
    assert differences[40:55, 70:90].mean() > 5
