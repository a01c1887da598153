from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Camera, InputError
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration import read_calibration
from featmatch_ros.io.recordings.recording import open_recording
from support.calibrations import LEFT, ROS_YAML, euroc
from support.recordings import camera_info, flat, image, imu, tf, write_bag

CAMERA = Camera(32, 24, 30, 30, 15.5, 11.5)
WIDE = replace(CAMERA, fx=15, fy=15)
TURNED = rigid(np.array([0.3, -1.2, 0.5]), np.array([0.1, 0.2, 0.3]))


def beside(metres):
    return rigid(np.eye(3), np.array([metres, 0, 0]))


def camera_topics(name, frame_id, pixels, camera=CAMERA, offset=0.0):
    projection = np.column_stack([camera.matrix, (offset, 0, 0)]).ravel()
    return [
        (f"{name}/camera_info", camera_info(camera, frame_id, p=projection)),
        (f"{name}/image_raw", image(pixels, frame_id)),
    ]


def depth_topics(name, frame_id, millimetres, camera=CAMERA):
    return camera_topics(name, frame_id, flat(millimetres, np.uint16), camera)


@pytest.mark.parametrize(
    ("offsets", "right_frame", "tf_topic", "baseline"),
    [
        ((0, 0), "infra2", "/tf_static", 0.05),
        ((-3, -3), "/infra2", "/tf", 0.05),
        ((0, 0), "infra1", "/robot/tf_static", 0.05),
        ((0, -3), "infra2", "/tf_static", 0.1),
        ((0, 3), "infra2", "/tf_static", 0.1),  # the wrong sign
    ],
)
def test_the_baseline_comes_from_tf_only_where_camera_info_has_none(
    tmp_path, offsets, right_frame, tf_topic, baseline
):
    entries = [
        *camera_topics("/infra1", "infra1", flat(1), offset=offsets[0]),
        *camera_topics("/infra2", right_frame, flat(2), offset=offsets[1]),
        (tf_topic, tf(("base", "infra1", TURNED))),
        (tf_topic, tf(("base", "infra2", TURNED @ beside(0.05)))),
    ]
    left, right = open_recording(write_bag(tmp_path / "bag", entries), stereo=True).cameras
    assert np.linalg.inv(left.pose) @ right.pose == pytest.approx(beside(baseline))


def test_a_baseline_between_body_frames_is_turned_into_the_optical_axes(tmp_path, caplog):
    entries = [
        *camera_topics("/left", "left_link", flat(1)),
        *camera_topics("/right", "right_link", flat(2)),
        ("/tf_static", tf(("left_link", "right_link", rigid(np.eye(3), np.array([0.01, -0.07, 0]))))),
    ]
    right = open_recording(write_bag(tmp_path / "bag", entries), stereo=True).cameras[1]
    assert right.pose[:3, 3] == pytest.approx([0.07, 0, 0.01])
    assert "body frame" in caplog.text


@pytest.mark.parametrize(
    ("topic", "stated", "is_rectified"),
    [
        ("image_rect", None, True),
        ("image_rect", False, False),
        ("image_raw", None, False),
        ("image", True, True),
    ],
)
def test_the_topics_name_or_the_user_chooses_the_raw_or_the_rectified_calibration(
    tmp_path, topic, stated, is_rectified
):
    info = camera_info(CAMERA, p=np.column_stack([WIDE.matrix, np.zeros(3)]).ravel())
    bag = write_bag(tmp_path / "bag", [("/cam/camera_info", info), (f"/cam/{topic}", image(flat(1)))])
    assert open_recording(bag, rectified=stated).cameras == [WIDE if is_rectified else CAMERA]
    file = tmp_path / "camera.yaml"
    file.write_text(ROS_YAML)
    found = open_recording(bag, calibration=[file], rectified=stated).cameras
    assert found == read_calibration(file, is_rectified) != read_calibration(file, not is_rectified)


def test_a_picture_of_depth_is_refused_with_the_cause(tmp_path):
    entries = [*camera_topics("/color", "color", flat(1)), ("/depth/image", image(flat(9), "color"))]
    recording = open_recording(write_bag(tmp_path / "bag", entries), topic="color/image_raw", find_range=True)
    with pytest.raises(InputError, match="16 bits or floats, not uint8"):
        next(recording.frames())


def test_of_two_depth_topics_the_aligned_one_is_used(tmp_path):
    entries = [
        *camera_topics("/depth_camera/color", "color", flat(1)),
        *depth_topics("/depth_camera/depth", "depth", 1000, WIDE),
        *depth_topics("/depth_camera/aligned_depth_to_color", "color", 2000),
    ]
    entries += camera_topics("/depth_camera/infra1", "infra1", flat(1), WIDE)
    entries.append(("/tf_static", tf(("depth", "infra1", np.eye(4)), ("depth", "color", beside(0.02)))))
    bag = write_bag(tmp_path / "bag", entries)
    for camera, metres in (("color", 2), ("infra1", 1)):
        recording = open_recording(bag, topic=f"/depth_camera/{camera}/image_raw", find_range=True)
        assert recording.registration is None
        assert next(recording.frames()).depths[0] == pytest.approx(flat(metres))


def test_depth_from_another_camera_is_registered_or_refused(tmp_path, caplog):
    entries = [*camera_topics("/color", "color", flat(1)), *depth_topics("/depth", "depth", 2000, WIDE)]
    link = "/tf_static", tf(("color", "depth", rigid(np.eye(3), np.array([0, 0, 0.1]))))
    recording = open_recording(write_bag(tmp_path / "linked", [*entries, link]), find_range=True)
    assert next(recording.frames()).depths[0] == pytest.approx(flat(2.1, float))

    unlinked = write_bag(tmp_path / "unlinked", entries)
    with pytest.raises(InputError, match=r"not registered.*15\.0 against 30\.0"):
        open_recording(unlinked, depth="/depth/image_raw")
    assert open_recording(unlinked, find_range=True).depth is None
    assert "not registered" in caplog.text


def test_depth_that_may_be_unregistered_or_is_in_millimetres_is_warned_of(tmp_path, caplog):
    entries = [
        *camera_topics("/color", "color", flat(1)),
        ("/depth/image", image(flat(2289, np.float32), "ir")),
    ]
    bag = write_bag(tmp_path / "bag", entries)
    assert next(open_recording(bag, find_range=True, depth_scale=1000).frames()).depths[0] == pytest.approx(
        2.289
    )
    assert "in the frame 'ir', not 'color'" in caplog.text
    assert "--depth-scale" not in caplog.text
    next(open_recording(bag, find_range=True).frames())
    assert "2289 m" in caplog.text
    assert "--depth-scale" in caplog.text


@pytest.mark.parametrize("kind", ["mcap", "ros1"])
def test_the_imus_mounting_comes_from_the_calibration_else_from_tf(tmp_path, kind):
    entries = [
        ("/tf_static", tf(("base", "imu", beside(1)), ("base", "camera", TURNED))),
        ("/imu", imu(0, gyro=(1, 2, 3))),
        *camera_topics("/cam", "camera", flat(1)),
    ]
    bag = write_bag(tmp_path / "a.bag", entries, kind)
    recording = open_recording(bag)
    assert recording.cameras[0].imu.camera_from_imu == pytest.approx(np.linalg.inv(TURNED) @ beside(1))
    assert next(recording.frames()).imu[0][1:] == ((1, 2, 3), (0, 0, 9.8))

    for folder in ("cam0", "imu0"):
        (tmp_path / folder).mkdir()
    (tmp_path / "cam0/sensor.yaml").write_text(euroc(replace(LEFT, pose=beside(0.3))))
    (camera,) = open_recording(bag, calibration=[tmp_path / "cam0/sensor.yaml"]).cameras
    assert camera.imu.camera_from_imu == pytest.approx(np.linalg.inv(camera.pose))


def test_an_imu_that_moves_against_the_camera_has_no_mounting(tmp_path, caplog):
    gimbal = [("/tf", tf(("imu", "camera", pose))) for pose in (beside(0.1), TURNED)]
    bag = write_bag(tmp_path / "bag", [*gimbal, ("/imu", imu(0)), *camera_topics("/cam", "camera", flat(1))])
    assert open_recording(bag).imu is None
    assert "no TF links 'imu' to 'camera'" in caplog.text
    with pytest.raises(InputError, match="its mounting is not in the calibration"):
        open_recording(bag, imu="/imu")
    with pytest.raises(InputError, match=r"(?s)no IMU topic.*/imu \(1 samples\)"):
        open_recording(bag, imu="/nope")


def test_the_cameras_own_gyro_and_accelerometer_are_united(tmp_path):
    entries = [
        ("/tf_static", tf(("camera", "imu", TURNED))),
        *(("/base/imu", imu(ms)) for ms in range(5)),
        ("/d435/accel/sample", imu(-4, accel=(0, 0, 8))),
        ("/d435/gyro/sample", imu(0, gyro=(1, 2, 3), accel=(0, 0, 0))),
        ("/d435/accel/sample", imu(12, accel=(0, 0, 12))),
        *camera_topics("/d435/color", "camera", flat(1)),
    ]
    (sample,) = next(open_recording(write_bag(tmp_path / "bag", entries)).frames()).imu
    assert (sample.gyro, sample.accel) == ((1, 2, 3), (0, 0, 9))
