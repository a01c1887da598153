"""What each release's manual shows still works."""

from pathlib import Path

import pytest

import featmatch_ros
from featmatch_ros import Tracker, read_calibration
from support import manual, sample

MANUALS = sorted(Path(__file__).parent.glob("*/manual.md"))


def first_line(code):
    return code.split("\n")[0][:50]


def test_its_commands_parse(release):
    assert len(manual.parsed_featmatch_commands([release / "manual.md"])) > 10


def programs():
    """Without the tutorial's, which reads the rendered room."""
    return dict.fromkeys(code for code in manual.programs(MANUALS) if "room/" not in code)


@pytest.mark.parametrize("code", programs(), ids=first_line)
def test_its_programs_run(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    manual.write_example_files(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out


def fragments():
    """Those on a `Tracker`, after the upgrade steps of CHANGELOG.md. The `Relocaliser` has become the map."""
    found = [
        code for code in manual.blocks(MANUALS, "py") if "tracker." in code and "Relocaliser" not in code
    ]
    return dict.fromkeys(code.replace(", max_places=0", "") for code in found)


@pytest.mark.parametrize("code", fragments(), ids=first_line)
def test_its_fragments_give_a_pose(code, recording):
    with Tracker(*read_calibration(recording / "calib.txt"), **sample.OPTIONS) as tracker:
        left, right = sample.stereo_pair(0)
        names = vars(featmatch_ros) | {"tracker": tracker, "left": left, "right": right, "stamp": 1.5}
        exec(code, names)
    assert (names["pose"].stamp, names["odometry"].state) == (1.5, "tracking")
