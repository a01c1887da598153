import json

import pytest

from featmatch_ros.cli.main import main
from support.results import write_run
from support.synthetic import STREET, drive, stream, walk


@pytest.fixture(scope="session")
def made():
    """Tracks of six seconds of the walk."""
    return stream(walk, 60, count=60)


@pytest.fixture(scope="session")
def good(made, tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("runs") / "good", made)


@pytest.fixture(scope="session")
def lost(tmp_path_factory):
    """A drive without tracks in the frames 12 to 15."""
    made = stream(drive, 30, **STREET, dark=range(12, 16), count=60)
    return write_run(tmp_path_factory.mktemp("runs") / "lost", made)


@pytest.fixture(scope="session")
def tracked(room_bag, tmp_path_factory):
    """What `featmatch track` itself writes."""
    out = tmp_path_factory.mktemp("runs") / "tracked"
    options = "--odometry --rosbag --stride 3 --model builtin --backend cpu --preset fast".split()
    assert main(["track", str(room_bag), "--out", str(out), *options]) == 0
    return out


@pytest.fixture
def figures(tmp_path):
    """Runs `featmatch evaluate`, and returns its JSON."""

    def evaluate(*words):
        assert main(["evaluate", *map(str, words), "--json", str(tmp_path / "figures.json")]) == 0
        return json.loads((tmp_path / "figures.json").read_text(), parse_constant=pytest.fail)

    return evaluate


@pytest.fixture
def refusal(capsys):
    """Runs a command that must end with this status and one line, and returns that line."""

    def refuse(*words, status=2):
        capsys.readouterr()
        assert main(list(map(str, words))) == status
        out, err = capsys.readouterr()
        assert (out, len(err.splitlines())) == ("", 1)
        return err

    return refuse
