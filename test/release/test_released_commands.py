"""Scripts written against a release keep working."""

import json

import numpy as np
import pytest

from tools.release import commands, sample
from tools.release.compare import breaks


@pytest.fixture(scope="module")
def run(recording, tmp_path_factory):
    """The folder of result files, and the exit statuses."""
    out = tmp_path_factory.mktemp("results")
    return out, commands.run_commands(recording, out)


def test_commands_and_flags(promised):
    deliberate = ["commands / play / flags / --wait / default was 5.0, and is inf"]
    assert breaks(promised["commands"], commands.describe_commands()) == deliberate


def test_pip_still_installs_the_program():
    assert '"featmatch = featmatch_ros.cli.main:main"' in (sample.CHECKOUT / "setup.py").read_text()


def test_exit_statuses(promised, run):
    assert breaks(promised["statuses"], run[1]) == []


def test_result_files_keep_their_columns_and_keys(record, run):
    assert breaks(commands.describe_result_files(record), commands.describe_result_files(run[0])) == []


def typical_values(folder):
    """What does not depend on which points are tracked: it fixes units, signs and origins."""
    rows = np.genfromtxt(folder / "tracks.csv", delimiter=",", names=True)
    oldest = rows[(rows["age"] == sample.FRAMES - 1) & (rows["camera"] == 0)]
    values = {
        name: np.nanmedian(oldest[name]) for name in ("frame", "stamp", "vx", "undistorted_vx", "depth")
    }
    values["centre"] = np.median(oldest["x"] - 200 * oldest["undistorted_x"])
    match = {key: np.array(value) for key, value in json.loads((folder / "match.json").read_text()).items()}
    first, second = match["matches"].T
    values["shift"] = np.median(match["keypoints1"][second, 0] - match["keypoints0"][first, 0])
    return values


def test_result_files_keep_their_meaning(record, run):
    assert typical_values(run[0]) == pytest.approx(typical_values(record), rel=0.05)
    assert np.allclose(
        np.loadtxt(run[0] / "trajectory.txt"), np.loadtxt(record / "trajectory.txt"), atol=0.01
    )
