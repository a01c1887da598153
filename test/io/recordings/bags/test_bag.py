import pytest

from featmatch_ros import InputError
from featmatch_ros.demo.scene_bag import PERIOD_NS, START_NS
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import values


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
    assert [frame.images[0].shape for frame in recording.frames()] == [shape] * count
    assert bool(recording.cameras) == calibrated
