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
