from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Camera, InputError
from featmatch_ros.geometry.camera import left_from_right
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration import read_calibration
from featmatch_ros.io.recordings.recording import open_recording
from support.calibrations import LEFT, ROS_YAML, euroc, kalibr
from support.recordings import camera_info, flat, header, image, imu, save, tf, write_bag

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


def test_depth_of_another_frame_or_in_millimetres_is_refused_until_the_user_says(tmp_path, caplog):
    entries = [
        *camera_topics("/color", "color", flat(1)),
        ("/depth/image", image(flat(2289, np.float32), "ir")),
    ]
    bag = write_bag(tmp_path / "bag", entries)
    assert open_recording(bag, find_range=True).depth is None
    assert "in the frame 'ir', not 'color'" in caplog.text
    with pytest.raises(InputError, match=r"2289 m.*--depth-scale"):
        next(open_recording(bag, find_range=True, aligned_depth=True).frames())
    recording = open_recording(bag, find_range=True, aligned_depth=True, depth_scale=1000)
    assert next(recording.frames()).depths[0] == pytest.approx(2.289)


def test_disparity_is_never_taken_for_depth(tmp_path, caplog):
    entries = [*camera_topics("/oak/rgb", "color", flat(1)), *depth_topics("/oak/disparity", "color", 95)]
    bag = write_bag(tmp_path / "alone", entries)
    assert open_recording(bag, find_range=True).depth is None
    assert "holds disparity" in caplog.text
    with pytest.raises(InputError, match="holds disparity"):
        open_recording(bag, depth="/oak/disparity/image_raw")
    bag = write_bag(tmp_path / "both", [*entries, *depth_topics("/other/depth", "color", 2000)])
    assert next(open_recording(bag, find_range=True).frames()).depths[0] == pytest.approx(2)


@pytest.mark.parametrize("has_info", [False, True])
def test_aligned_depth_of_half_the_size_is_used(tmp_path, has_info):
    half = Camera(16, 12, 15, 15, 7.5, 5.5)
    depth = camera_topics(
        "/depth", "other" if has_info else "color", flat(2000, np.uint16)[:12, :16].copy(), half
    )
    bag = write_bag(tmp_path / "bag", [*camera_topics("/color", "color", flat(1)), *depth[not has_info :]])
    assert next(open_recording(bag, find_range=True).frames()).depths[0] == pytest.approx(flat(2))


@pytest.mark.parametrize(
    "line",
    ["DepthMapFactor: 1000.0", "RGBD.DepthMapFactor: 1000", "depth_scale: 0.001", "depth_unit: Millimetres"],
)
@pytest.mark.parametrize("name", ["settings.yaml", "camera.yaml"])
def test_the_depths_unit_in_the_calibration_beats_the_layouts(tmp_path, line, name):
    save(tmp_path / "rgb/a.png", 7)
    save(tmp_path / "depth/a.png", 2000, np.uint16)
    (tmp_path / "associations.txt").write_text("1.0 rgb/a.png 1.0 depth/a.png")
    (tmp_path / name).write_text(f"{kalibr([CAMERA])}\n{line}")
    files = [tmp_path / name] if name == "settings.yaml" else []
    assert next(open_recording(tmp_path, find_range=True, calibration=files).frames()).depths[
        0
    ] == pytest.approx(2)


@pytest.mark.parametrize(
    ("folder", "stated", "fx"), [("raw", None, 200), ("image_rect", None, 190), ("a", True, 190)]
)
@pytest.mark.parametrize("is_given", [False, True])
def test_a_folders_name_or_the_user_chooses_the_rectified_calibration(tmp_path, folder, stated, fx, is_given):
    save(tmp_path / folder / "a.png", 1)
    file = tmp_path / ("given.yaml" if is_given else f"{folder}/camera.yaml")
    file.write_text(ROS_YAML)
    recording = open_recording(tmp_path / folder, calibration=[file] * is_given, rectified=stated)
    assert recording.cameras[0].fx == fx


def test_a_baseline_in_millimetres_comes_from_tf_or_is_refused(tmp_path):
    entries = [*camera_topics("/left", "a", flat(1)), *camera_topics("/right", "b", flat(2), offset=-1800)]
    with pytest.raises(InputError, match="baseline is 60 m"):
        open_recording(write_bag(tmp_path / "bare", entries), stereo=True)
    bag = write_bag(tmp_path / "linked", [*entries, ("/tf_static", tf(("a", "b", beside(0.06))))])
    assert open_recording(bag, stereo=True).cameras[1].pose == pytest.approx(beside(0.06))


def test_a_right_camera_from_camera_info_keeps_its_place_beside_a_left_one_from_a_file(tmp_path):
    entries = [*camera_topics("/left", "a", flat(1)), *camera_topics("/right", "b", flat(2), offset=-3)]
    (tmp_path / "left.yaml").write_text(euroc(replace(CAMERA, pose=TURNED)))
    recording = open_recording(
        write_bag(tmp_path / "bag", entries), stereo=True, calibration=[tmp_path / "left.yaml"]
    )
    assert left_from_right(*recording.cameras) == pytest.approx(beside(0.1))


def zooming(focal_lengths, times=None):
    """A stereo pair at 10 Hz, with a camera_info for each focal length that is not None."""
    for n, focal in enumerate(focal_lengths):
        milliseconds = times[n] if times else 100 * n
        for side, offset in (("left", 0), ("right", -0.1)):
            if focal is not None:
                matrix = replace(CAMERA, fx=focal or 1, fy=focal or 1).matrix * bool(focal)
                projection = np.column_stack([matrix, (offset * focal, 0, 0)]).ravel()
                info = camera_info(CAMERA, side, k=matrix.ravel(), p=projection)
                yield f"/{side}/camera_info", replace(info, header=header(side, milliseconds))
            yield f"/{side}/image_raw", image(flat(1), side, milliseconds)


@pytest.mark.parametrize(
    ("sent", "times", "stride", "used"),
    [
        ([30, 30, 35, 35, 30], None, 1, [30, 30, 35, 35, 30]),
        ([30, 35, 35, 40, 40], None, 2, [30, 35, 40]),
        ([30, None, 35, None], None, 1, [30, 30, 35, 35]),
        ([0, 30, 0, 35], None, 1, [30, 30, 30, 35]),  # a driver that has no calibration for a moment
        ([30, 35, 40, 45], [9000, 9100, 0, 100], 1, [30, 35, 40, 45]),
    ],
)
def test_each_frame_has_the_camera_info_of_its_time(tmp_path, sent, times, stride, used):
    recording = open_recording(write_bag(tmp_path / "bag", zooming(sent, times=times)), stereo=True)
    for _ in range(2):
        rigs = [frame.cameras or recording.cameras for frame in recording.frames(stride)]
        assert [(left.fx, right.fx) for left, right in rigs] == [(each, each) for each in used]
        assert all(left_from_right(*rig) == pytest.approx(beside(0.1)) for rig in rigs)


def test_a_camera_info_that_changes_to_nonsense_stops_the_run_unless_a_file_replaces_it(tmp_path):
    bag = write_bag(tmp_path / "bag", zooming([30, 1.5]))
    with pytest.raises(InputError, match=r"camera_info changes at .* is not in pixels"):
        list(open_recording(bag, stereo=True).frames())
    (tmp_path / "chain").write_text(kalibr([WIDE, replace(WIDE, pose=beside(0.2))]))
    recording = open_recording(bag, stereo=True, calibration=[tmp_path / "chain"])
    assert [bool(frame.cameras) for frame in recording.frames()] == [False, False]


def test_two_cameras_on_one_camera_info_topic_are_told_apart_by_their_frames(tmp_path):
    infos = [("/camera_info", camera_info(each, frame)) for each, frame in ((WIDE, "b"), (CAMERA, "a"))]
    recording = open_recording(write_bag(tmp_path / "bag", [*infos, *infos, ("/image", image(flat(1), "a"))]))
    assert recording.cameras == [CAMERA]
    assert not next(recording.frames()).cameras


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


def test_the_user_chooses_the_rectified_calibration_of_a_listing(tmp_path):
    save(tmp_path / "rgb/a.png", 7)
    (tmp_path / "rgb.txt").write_text("1.0 rgb/a.png")
    (tmp_path / "camera.yaml").write_text(ROS_YAML)
    assert [open_recording(tmp_path, rectified=each).cameras[0].fx for each in (None, True)] == [200, 190]
