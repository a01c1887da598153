import pytest

from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.io.recordings.recording import open_recording
from support.calibrations import LEFT, RIGHT, euroc
from support.recordings import save, values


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
