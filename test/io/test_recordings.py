import shutil
from functools import partial

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores

from featmatch_ros import InputError
from featmatch_ros.demo.scene_bag import PERIOD_NS, START_NS
from featmatch_ros.io.recordings.bag_files import bag_files
from featmatch_ros.io.recordings.bags import typestore
from featmatch_ros.io.recordings.recording import Recording, open_recording
from featmatch_ros.io.recordings.streams import Shot, Stream
from featmatch_ros.io.recordings.video import VideoWriter
from support.calibrations import KITTI, LEFT, RIGHT, ROS_YAML, euroc

LEFT_TOPIC = "/left/image_raw"


def save(path, value, dtype=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", np.full((24, 32), value, dtype))[1].tobytes())


def values(recording, **options):
    return [
        (frame.stamp_ns, *(image[0, 0].item() for image in frame[1:] if image is not None))
        for frame in recording.frames(**options)
    ]


def test_a_folder_is_read_in_natural_order_without_its_strays(tmp_path, caplog):
    for name, value in (
        ("f10.PNG", 10),
        ("f2.png", 2),
        ("F1.png", 1),
        ("._f1.png", 99),
        ("f2.depth.png", 99),
    ):
        save(tmp_path / name, value)
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "f3.jpg").write_text("not an image")
    (tmp_path / "camera.yaml").write_text(ROS_YAML)
    recording = open_recording(tmp_path)
    assert [value for _, value in values(recording)] == [1, 2, 10]
    assert (recording.cameras, recording.skipped) == ([LEFT], 1)
    assert "f3.jpg" in caplog.text


@pytest.mark.parametrize("inside", ["", "mav0", "mav0/cam0", "mav0/cam0/data"])
def test_euroc_pairs_by_stamp_and_survives_a_missing_right_image(tmp_path, inside):
    for name, camera, stamps in (("cam0", LEFT, (1, 2, 3)), ("cam1", RIGHT, (1, 3))):
        folder = tmp_path / "mav0" / name
        for n in stamps:
            save(folder / f"data/{n}.png", n + 10 * (name == "cam1"))
        rows = "".join(f"{START_NS + n * 10**8 + 1},{n}.png\r\n" for n in stamps)
        (folder / "data.csv").write_text(f"#timestamp [ns],filename\r\n{rows}")
        (folder / "sensor.yaml").write_text(euroc(camera))
    recording = open_recording(tmp_path / inside, stereo=True)
    assert recording.cameras == [LEFT, RIGHT]
    assert values(recording) == [
        (START_NS + 10**8 + 1, 1, 11),
        (START_NS + 2 * 10**8 + 1, 2),
        (START_NS + 3 * 10**8 + 1, 3, 13),
    ]


@pytest.mark.parametrize("inside", ["", "sequences/00", "sequences/00/image_0"])
def test_kitti_with_a_stride(tmp_path, inside):
    folder = tmp_path / "sequences/00"
    for n in range(3):
        save(folder / f"image_0/00000{n}.png", n)
        save(folder / f"image_1/00000{n}.png", n + 10)
    (folder / "times.txt").write_text("0.000000e+00\n1.0e-01\n2.5e-01\n")
    (folder / "calib.txt").write_text(KITTI)
    recording = open_recording(tmp_path / inside, stereo=True)
    assert values(recording, stride=2) == [(0, 0, 10), (250_000_000, 2, 12)]
    assert recording.cameras[1].pose[0, 3] == pytest.approx(0.12)


@pytest.mark.parametrize("how", [{"find_range": True}, {"depth": "depth"}, {"depth": "depth.txt"}])
def test_tum_pairs_depth_by_the_nearest_stamp(tmp_path, how):
    save(tmp_path / "rgb/a.png", 7)
    save(tmp_path / "depth/a.png", 5000, np.uint16)
    save(tmp_path / "depth/b.png", 10000, np.uint16)
    (tmp_path / "rgb.txt").write_text("# comment\n1.000 rgb/a.png\n2.000 rgb/a.png\n")
    (tmp_path / "depth.txt").write_text("0.985 depth/a.png\n1.010 depth/b.png\n")
    assert values(open_recording(tmp_path, **how)) == [(10**9, 7, pytest.approx(2)), (2 * 10**9, 7)]


def test_video(tmp_path):
    writer = VideoWriter(tmp_path / "a b;c.AVI", 10)
    for value in (50, 100, 150):
        writer.write(np.full((48, 64, 3), value, np.uint8))
    writer.close()
    assert np.allclose(
        values(open_recording(tmp_path / "a b;c.AVI")), [(0, 50), (1e8, 100), (2e8, 150)], atol=3
    )


def _convert(source, target, kind):
    store = typestore(Stores.ROS2_HUMBLE)
    if ros1 := "ros1" in kind:
        writer = rosbag1.Writer(target)
        if "lz4" in kind:
            writer.set_compression(rosbag1.Writer.CompressionFormat.LZ4)
    else:
        plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(target, version=8, storage_plugin=plugin)
        if kind == "zstd":
            writer.set_compression(rosbag2.CompressionMode.MESSAGE, rosbag2.CompressionFormat.ZSTD)
    with writer:
        name = "sensor_msgs/msg/Image"
        connection = writer.add_connection(
            LEFT_TOPIC, name, typestore=typestore(Stores.ROS1_NOETIC) if ros1 else store
        )
        for time, message in list(bag_files(source)[0].messages(LEFT_TOPIC)) * 3:
            writer.write(connection, time, store.cdr_to_ros1(message, name) if ros1 else message)


@pytest.mark.parametrize("kind", ["sqlite3", "mcap", "zstd", "ros1", "ros1 lz4"])
def test_each_kind_of_bag_whole_and_cut_short(room_bag, tmp_path, kind, caplog):
    bag = tmp_path / ("a.bag" if "ros1" in kind else "bag")
    _convert(room_bag, bag, kind)
    whole = values(open_recording(bag))
    assert sorted(whole) == sorted(values(open_recording(room_bag, topic=LEFT_TOPIC)) * 3)

    file = bag_files(bag)[0].path
    if kind in ("sqlite3", "mcap"):
        (bag / "metadata.yaml").unlink()
        assert values(open_recording(bag)) == values(open_recording(file)) == whole
    if kind != "zstd":
        file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
        part = values(open_recording(bag))
        assert 0 < len(part) < len(whole)
        assert part == (values(open_recording(room_bag, topic=LEFT_TOPIC)) * 3)[: len(part)]
        assert "cut short" in caplog.text


def test_a_ros1_bag_whose_recorder_was_killed(room_bag, tmp_path):
    """It has no index, and its open chunk no length."""
    _convert(room_bag, bag := tmp_path / "a.bag.active", "ros1")
    data, expected = bytearray(bag.read_bytes()), values(open_recording(room_bag, topic=LEFT_TOPIC))
    length = data.index(b"size=", 4096) + 9
    data[length : length + 4] = bytes(4)
    bag.write_bytes(data[:300_000])
    assert values(open_recording(bag)) == expected[:3]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (
            [5, 6, 7, 1, 2, 3, 6],
            [5, 6, 7, 8, 9, 1, 2, 3, 6],
        ),  # time jumps back, and the right goes on a little
        ([1, 2, 3, 4], [1, 900, 3, 4]),
        ([1, 2, 3, 4], [1, 2, 0, 3, 4]),
        ([1, 2, 0, 3, 4], [1, 2, 3, 4]),
    ],
)
def test_pairing_outlives_jumps_and_odd_stamps(left, right):
    def stream(seconds):
        return Stream("", 0, lambda: (Shot(n * 10**9, partial(np.full, 1, n)) for n in seconds))

    paired = [f.right.item() for f in Recording(stream(left), stream(right)).frames() if f.right is not None]
    assert paired == [n for n in left if n in right]


def test_a_stereo_bag_has_its_calibration_and_asks_for_a_topic(room_bag):
    with pytest.raises(InputError, match=r"(?s)--topic.*/left/image_raw \(12 images\).*/right/image_raw"):
        open_recording(room_bag)
    with pytest.raises(InputError, match="/nope is not an image topic"):
        open_recording(room_bag, topic="/nope")
    for how in ({"stereo": True}, {"right": "right/image_raw"}):
        recording = open_recording(room_bag, **how)
        assert recording.cameras[1].pose[0, 3] == pytest.approx(0.12)
        assert [(stamp, len(images)) for stamp, *images in values(recording)] == [
            (START_NS + n * PERIOD_NS, 2) for n in range(12)
        ]


def test_what_is_no_recording(tmp_path, room_bag):
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.mcap").touch()
    (tmp_path / "a.txt").write_text("hello")
    shutil.copy(next(room_bag.glob("*.db3")), tmp_path / "a.db3")
    (tmp_path / "a.db3").write_bytes((tmp_path / "a.db3").read_bytes()[:200])
    causes = {
        "nope": "does not exist",
        "empty": "holds no images",
        "a.mcap": "empty",
        "a.txt": "not a bag",
        "a.db3": "damaged|no images",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            open_recording(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "topic", "count", "shape", "calibrated"),
    [
        ("ros1_mono8_camerainfo", None, 10, (480, 752), True),
        ("ros1_raspicam_jpeg/aruco_images.bag", None, 1, (960, 1280), True),
        ("ros1_spot_raw_and_compressed/raw.bag", "/spot/camera/hand_color/image", 1, (480, 640), False),
        ("ros1_spot_raw_and_compressed", "/spot/depth/frontleft/image/compressed", 1, (240, 424), False),
        ("mcap_ros1_profile_mono8/tiny.mcap", "/dvs/image_raw", 4, (260, 346), False),
        ("ros2_mcap_synthetic", "/compressed_image", 1, (480, 640), True),
        ("ros2_sqlite3_synthetic", None, 3, (2, 2), False),
    ],
)
def test_real_bags(data, name, topic, count, shape, calibrated):
    recording = open_recording(data / "bags" / name, topic=topic)
    assert [frame.image.shape for frame in recording.frames()] == [shape] * count
    assert bool(recording.cameras) == calibrated
