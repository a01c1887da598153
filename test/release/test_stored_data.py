"""Each release's messages, bags, result files, features and places can still be used."""

import json
from pathlib import Path

import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from featmatch_ros import Features, FrontEnd, Matcher, Places, read_calibration
from featmatch_ros.cli.main import main
from support import sample


def definitions(folder):
    """The constants and fields of each message in `folder`/msg, without the comments."""
    found = {}
    for path in folder.glob("msg/*.msg"):
        found |= get_types_from_msg(path.read_text(), f"featmatch_ros/msg/{path.stem}")
    return found


def test_no_released_message_has_changed(release):
    released, today = definitions(release), definitions(sample.CHECKOUT)
    assert len(released) >= 3
    assert {name: today.get(name) for name in released} == released


def test_its_bag_is_read_with_todays_definitions(release):
    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(definitions(sample.CHECKOUT))
    with AnyReader([release / "bag"]) as reader:
        messages = [store.deserialize_cdr(data, topic.msgtype) for topic, _, data in reader.messages()]
    assert [message.width for message in messages] == [sample.WIDTH] * 3 * sample.FRAMES


@pytest.fixture(scope="session")
def today(recording, tmp_path_factory):
    """The folder of today's result files."""
    out = tmp_path_factory.mktemp("results")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in sample.OPTIONS.items()]
    pair = recording / "image_0/000000.png", recording / "image_0/000001.png"
    for command in (
        ("track", recording, "--out", out, "--odometry"),
        ("match", *pair, "--json", out / "match.json"),
        ("bench", recording, "--frames", 1, "--json", out / "bench.json"),
    ):
        assert main([*map(str, command), *flags]) == 0
    return out


def test_result_files_keep_their_columns_and_keys(release, today):
    def columns(folder, name):
        return (folder / name).read_text().partition("\n")[0].split(",")

    def keys(folder, name):
        return {(key, type(value)) for key, value in json.loads((folder / name).read_text()).items()}

    released = columns(release, "tracks.csv")
    assert columns(today, "tracks.csv")[: len(released)] == released
    assert columns(today, "trajectory.txt") == columns(release, "trajectory.txt")
    for name in ("match.json", "bench.json"):
        assert keys(release, name) <= keys(today, name)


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


def test_result_files_keep_their_meaning(release, today):
    assert typical_values(today) == pytest.approx(typical_values(release), rel=0.05)
    assert np.allclose(
        np.loadtxt(today / "trajectory.txt"), np.loadtxt(release / "trajectory.txt"), atol=0.01
    )


def test_evaluate_reads_its_results(release, today, tmp_path):
    figures = tmp_path / "figures.json"
    assert (
        main(["evaluate", str(release), "--truth", str(today / "trajectory.txt"), "--json", str(figures)])
        == 0
    )
    assert json.loads(figures.read_text())["ate_m"] < 0.01


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*/places.npz")), ids=lambda p: p.parent.name
)
def test_stored_features_and_places_are_found_again(path):
    later = sample.stereo_pair(1)[0]
    with Matcher(**sample.OPTIONS) as matcher:
        found = Places.load(path, matcher).find(later)
        matches = matcher.match(Features.load(path.with_name("features.npz")), later)
    assert {place.name for place in found} == set(sample.PLACE_NAMES)
    for each in (matches, found[0].matches):
        assert len(each) > 40
        assert np.median(each.points0 - each.points1, axis=0) == pytest.approx((sample.STEP, 0), abs=0.5)


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*/map.npz")), ids=lambda p: p.parent.name)
def test_a_stored_map_locates_a_later_start(path, recording):
    with FrontEnd(read_calibration(recording / "calib.txt"), max_places=10, **sample.OPTIONS) as front_end:
        front_end.mapper.load(path)
        *_, last = (front_end.update(sample.stereo_pair(n), 10 + n / 10) for n in range(2, 8))
    assert last.map_pose.transform[:3, 3] == pytest.approx((7 * 0.04, 0, 0), abs=0.03)
