import pytest

from featmatch_ros import InputError
from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.io.recordings.recording import open_recording
from support.calibrations import LEFT, ROS_YAML
from support.recordings import save, values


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


def three_images(folder, names=("00000", "00001", "00002")):
    for index, name in enumerate(names):
        save(folder / f"{name}.png", index)
    return folder


def stamps(recording):
    return [frame.stamp_ns for frame in recording.frames()]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("times.txt", "00000 0.00 4.5\n00001 0.02 4.5\n00002 0.05 4.5"),
        ("times.txt", "00002 0.05\n00009 0.30\n00000 0.00\n00001 0.02\n00003 0.07\n00004 0.09\n00005 0.11"),
        ("images/times.txt", "0,00\n0,02\n0,05"),
        ("images/timestamps.csv", "frame,time [ms]\n1,0\n2,20\n3,50"),
        ("timestamps.txt", "0.0 00000.png\n0.02 00001.png\n0.05 00002.png"),
    ],
)
def test_times_come_from_a_file_in_or_beside_the_folder(tmp_path, name, text, caplog):
    three_images(tmp_path / "images")
    (tmp_path / name).write_text(text)
    assert stamps(open_recording(tmp_path / "images")) == stamps(open_recording(tmp_path)) == [0, 2e7, 5e7]
    assert not caplog.text


@pytest.mark.parametrize("pattern", ["17000000000{}0000000", "1700000000.0{}", "left_17000000000{}0"])
def test_times_come_from_the_names(tmp_path, pattern):
    three_images(tmp_path, map(pattern.format, (0, 2, 5)))
    assert stamps(open_recording(tmp_path)) == [START_NS + n * 10**7 for n in (0, 2, 5)]


def test_an_assumed_rate_is_said_and_can_be_replaced(tmp_path, caplog):
    three_images(tmp_path)
    assert stamps(open_recording(tmp_path, rate=10)) == [0, 1e8, 2e8]
    assert not caplog.text
    (tmp_path / "times.txt").write_text("0\n0.1")
    assert stamps(open_recording(tmp_path)) == [0, 33_333_333, 66_666_667]
    assert "2 times for 3 images" in caplog.text
    assert "30 Hz is assumed" in caplog.text


@pytest.mark.parametrize("by_flag", [False, True])
def test_the_calibrations_in_two_folders_are_checked_as_a_pair(tmp_path, caplog, by_flag):
    def opened(offset):
        for side, text in (("left", ROS_YAML), ("right", ROS_YAML.replace("161, 0,", f"161, {offset},"))):
            (three_images(tmp_path / side) / "camera.yaml").write_text(text)
        if by_flag:
            return open_recording(tmp_path / "left", right=str(tmp_path / "right"))
        return open_recording(tmp_path, stereo=True)

    with pytest.raises(InputError, match="baseline is 100 m"):
        opened(-19000)
    assert opened(19).cameras[1].pose[0, 3] == pytest.approx(0.1)
    assert caplog.text.count("wrong sign") == 1


def test_a_times_file_that_also_lists_a_lost_image_shifts_no_stamp(tmp_path):
    three_images(tmp_path, ("1", "3", "4"))
    (tmp_path / "times.txt").write_text("0\n0.1\n0.2\n0.3")
    assert stamps(open_recording(tmp_path)) == [0, 2e8, 3e8]


@pytest.mark.parametrize(
    ("pattern", "fractions", "milliseconds"),
    [
        ("image_raw_170000000{}", ("0.976000000", "1.9000000", "1.42000000"), (976, 1009, 1042)),
        ("170000000{}", ("0_976000000", "1_9000000", "1_42000000"), (976, 1009, 1042)),
        ("170000000{}", ("0.976000", "1.9000", "1.42000"), (976, 1009, 1042)),
        ("170000000{}", ("0.1", "0.125", "0.15"), (100, 125, 150)),
        ("170000000{}", ("0.975", "1.0", "1.025"), (975, 1000, 1025)),
    ],
)
def test_a_fraction_may_lack_its_leading_zeros_or_its_trailing_ones(
    tmp_path, pattern, fractions, milliseconds
):
    three_images(tmp_path, map(pattern.format, fractions))
    assert values(open_recording(tmp_path)) == [
        (START_NS + ms * 10**6, n) for n, ms in enumerate(milliseconds)
    ]


def test_names_that_are_seconds_from_any_origin(tmp_path):
    three_images(tmp_path, ("12.1", "12.15", "12.2"))
    assert values(open_recording(tmp_path)) == [(12.1e9, 0), (12.15e9, 1), (12.2e9, 2)]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("left-{}.png", "right-{}.png"),
        ("{}_Left.png", "{}_Right.png"),
        ("Left/{}.png", "Right/{}.png"),
        ("image_left/{}_left.png", "image_right/{}_right.png"),
    ],
)
def test_a_stereo_pair_is_told_by_the_names_of_its_files_or_folders(tmp_path, left, right):
    for index in range(3):
        save(tmp_path / left.format(index), index)
        save(tmp_path / right.format(index), 10 + index)
    assert values(open_recording(tmp_path, rate=1)) == [(n * 10**9, n) for n in range(3)]
    assert values(open_recording(tmp_path, rate=1, stereo=True)) == [(n * 10**9, n, 10 + n) for n in range(3)]


def test_two_kinds_of_picture_are_not_taken_for_one_camera(tmp_path):
    for name in ("0.png", "0_mask.png", "1.png", "1_mask.png"):
        save(tmp_path / name, 0)
    with pytest.raises(InputError, match=r"several pictures of each frame, such as 0\.png and 0_mask\.png"):
        open_recording(tmp_path)


@pytest.mark.parametrize("name", ["1700000000.{}_grey.png", "a_Color_1700000000{}00.00000000.png"])
def test_a_unix_time_may_stand_between_words(tmp_path, name):
    for index in range(3):
        save(tmp_path / name.format(index), index)
    assert values(open_recording(tmp_path)) == [(START_NS + n * 10**8, n) for n in range(3)]


@pytest.mark.parametrize("date", ["2023/11/14 22:13:20.{}", "2023-11-15T00:13:20.{}+0200"])
def test_times_may_be_dates_in_other_spellings(tmp_path, date):
    for index in range(3):
        save(tmp_path / f"{index}.png", index)
    (tmp_path / "times.txt").write_text("\n".join(map(date.format, range(3))))
    assert values(open_recording(tmp_path)) == [(START_NS + n * 10**8, n) for n in range(3)]
