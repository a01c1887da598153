import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rosbags import rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from featmatch_ros.cli.main import main
from featmatch_ros.demo.scene_bag import message
from support.recordings import header, transform
from support.results import copy_of, edit_table

CHECKOUT = Path(__file__).parents[2]
NEW_COLUMNS = "reason vx vy vz wx wy wz".split()


@pytest.fixture
def compare(capsys):
    """Runs `featmatch compare` both ways round, and returns its status and what it printed."""

    def run(a, b, *words):
        backwards = main(["compare", str(b), str(a), *words])
        capsys.readouterr()
        assert main(["compare", str(a), str(b), *words]) == backwards
        return backwards, capsys.readouterr().out

    return run


def with_cell(folder, target, table, frame, column, change):
    """A copy in which one cell of the frame's first row is changed."""

    def edit(rows):
        row = rows[frame] if table == "odometry.csv" else next(r for r in rows if r["frame"] == str(frame))
        row[column] = change(row[column])
        return rows

    edit_table(copy_of(folder, target) / table, edit)
    return target


def test_timing_paths_and_new_columns_do_not_count(lost, tmp_path, compare):
    older = copy_of(lost, tmp_path / "older", input="/elsewhere", time_per_frame={"p50_ms": 9})
    edit_table(older / "tracks.csv", lambda rows: [row | {"image": "other.png"} for row in rows])
    edit_table(
        older / "odometry.csv",
        lambda rows: [{k: row[k] for k in row if k not in NEW_COLUMNS} for row in rows],
    )
    assert compare(lost, older) == (
        0,
        "equal within 1e-06: tracks.csv, odometry.csv, trajectory.txt\n"
        f"not compared, since only one has them: {' '.join(NEW_COLUMNS)} of odometry.csv\n",
    )
    assert compare(lost, copy_of(lost, tmp_path / "oldest", without=["odometry.csv", "summary.json"]))[0] == 0


def test_a_number_may_differ_by_the_tolerance(lost, tmp_path, compare):
    moved = with_cell(lost, tmp_path / "b", "tracks.csv", 7, "y", lambda cell: f"{float(cell) + 0.1:.3f}")
    status, text = compare(lost, moved, "--tolerance", "0.099")
    assert status == 1
    assert re.fullmatch(
        r"different: frame 7, at 1700000000.700000 s, in tracks.csv: "
        r"y of track \d+ is \S+ in A and \S+ in B, a difference of 0.1\n",
        text,
    )
    assert compare(lost, moved, "--tolerance", "0.1")[0] == 0


@pytest.mark.parametrize(
    ("table", "column", "cell", "said"),
    [
        ("tracks.csv", "id", "999", "id[0] is"),
        ("tracks.csv", "depth", "", "and empty in B"),
        ("tracks.csv", "x", "nan", "and nan in B"),
        ("odometry.csv", "state", "coasting", "state is 'tracking' in A and 'coasting' in B"),
        ("odometry.csv", "reason", "dark", "reason is '' in A and 'dark' in B"),
        ("odometry.csv", "stamp", "1700000000.400000001", "the stamp is 1e-09 s later in B"),
    ],
)
def test_what_no_tolerance_covers(table, column, cell, said, lost, tmp_path, compare):
    other = with_cell(lost, tmp_path / "b", table, 4, column, lambda _: cell)
    status, text = compare(lost, other, "--tolerance", "1e6")
    assert (status, "frame 4," in text, said in text) == (1, True, True)


def test_nan_equals_only_nan(lost, tmp_path, compare):
    nan = with_cell(lost, tmp_path / "nan", "odometry.csv", 13, "x", lambda _: "nan")
    assert compare(nan, nan)[0] == 0
    assert "x is empty in A and nan in B" in compare(lost, nan)[1]


@pytest.mark.parametrize(
    ("kept", "said"),
    [
        (
            lambda rows: rows[1:],
            "frame 0, at 1700000000.000000 s, in tracks.csv: A has 120 rows and B has 119",
        ),
        (lambda rows: [row for row in rows if row["frame"] != "5"], "frame 5, "),
        (lambda rows: [row for row in rows if row["frame"] != "29"], "only A has this frame"),
        (lambda rows: [], "frame 0, "),
    ],
)
def test_missing_rows(kept, said, lost, tmp_path, compare):
    edit_table(copy_of(lost, tmp_path / "b") / "tracks.csv", kept)
    status, text = compare(lost, tmp_path / "b")
    assert (status, said in text) == (1, True)


def test_the_earliest_frame_of_all_tables_is_named(lost, tmp_path, compare):
    other = with_cell(lost, tmp_path / "b", "tracks.csv", 25, "x", lambda _: "0")
    lines = (other / "trajectory.txt").read_text().splitlines()
    lines = [re.sub(r"^(1700000002.0+) \S+", r"\1 99", line) for line in lines]
    (other / "trajectory.txt").write_text("\n".join(lines) + "\n")
    assert "frame 20, at 1700000002.000000 s, in trajectory.txt: x is" in compare(lost, other)[1]


def test_a_pose_that_became_nan_is_a_difference(lost, tmp_path, compare):
    other = with_cell(lost, tmp_path / "b", "odometry.csv", 20, "x", lambda _: "nan")
    trajectory = other / "trajectory.txt"
    trajectory.write_text(re.sub(r"(?m)^(1700000002\.0+) \S+", r"\1 nan", trajectory.read_text()))
    status, text = compare(lost, other)
    assert (status, "frame 20," in text) == (1, True)


@pytest.mark.parametrize("gone", [["odometry.csv"], ["trajectory.txt"], ["odometry.csv", "trajectory.txt"]])
def test_a_missing_table_is_a_difference(gone, lost, tmp_path, compare):
    status, text = compare(lost, copy_of(lost, tmp_path / "b", without=gone))
    assert (status, "only A has" in text) == (1, True)


def test_the_releases_results(compare):
    first, second = (CHECKOUT / "test/release" / name for name in ("0.1.0", "0.2.0"))
    assert (compare(first, first)[0], compare(first, second)[0]) == (0, 1)


def test_empty_or_damaged_things_are_not_equal(lost, room_bag, tmp_path, refusal):
    empty = copy_of(lost, tmp_path / "empty", without=["odometry.csv", "trajectory.txt"])
    edit_table(empty / "tracks.csv", lambda rows: [])
    damaged = with_cell(lost, tmp_path / "damaged", "tracks.csv", 3, "x", lambda _: "oops")
    assert "nothing to compare" in refusal("compare", empty, empty)
    assert "nothing to compare" in refusal("compare", room_bag, room_bag)
    assert "should hold numbers" in refusal("compare", damaged, damaged)
    assert "neither a bag nor a folder of results" in refusal("compare", tmp_path, tmp_path)
    assert "does not exist" in refusal("compare", tmp_path / "missing", lost)
    assert "--rosbag" in refusal("compare", lost, room_bag)


@pytest.fixture(scope="module")
def store():
    """With the types of msg/ itself."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    for file in (CHECKOUT / "msg").glob("*.msg"):
        store.register(get_types_from_msg(file.read_text(), f"featmatch_ros/msg/{file.stem}"))
    return store


@pytest.fixture(scope="module")
def messages(tracked, store):
    """The topics and messages of the run's bag, and a revisit."""
    with rosbag2.Reader(tracked / "tracks_bag") as reader:
        found = [
            (each.topic, store.deserialize_cdr(data, each.msgtype)) for each, _, data in reader.messages()
        ]
    points = [np.ones(3, np.float32)] * 5
    revisit = header("camera"), header("camera").stamp, "hall", *points, 3, transform(np.eye(4))
    return [*found, ("/revisits", store.types["featmatch_ros/msg/Revisit"](*revisit))]


@pytest.fixture
def record(store, tmp_path):
    """Writes a bag as a recorder does, at times of its own. A message may also be a type and bytes."""

    def write(name, messages):
        connections = {}
        with rosbag2.Writer(tmp_path / name, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
            for index, (topic, content) in enumerate(messages):
                is_raw = isinstance(content, tuple)
                kind = content[0] if is_raw else content.__msgtype__
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=store)
                data = content[1] if is_raw else store.serialize_cdr(content, kind)
                writer.write(connections[topic], (index + 1) * len(name), data)
        return tmp_path / name

    return write


def with_message(messages, topic, index, change):
    at = [place for place, (name, _) in enumerate(messages) if name == topic][index]
    return [*messages[:at], (topic, change(messages[at][1])), *messages[at + 1 :]]


def test_reception_times_order_and_namespaces_do_not_count(messages, record, compare):
    by_topic = sorted(((f"/robot{topic}", content) for topic, content in messages), key=lambda each: each[0])
    status, text = compare(record("a", messages), record("later", by_topic))
    assert (status, text.count("/tracks"), text.count("/revisits")) == (0, 1, 1)


def test_a_folders_bag_equals_the_nodes_in_what_both_have(tracked, messages, record, compare):
    nodes = record("nodes", [each for each in messages if each[0] in ("/tracks", "/revisits")])
    for export in (tracked, tracked / "tracks_bag"):
        status, text = compare(export, nodes)
        assert (status, text.splitlines()[0]) == (0, "equal within 1e-06: /tracks")
    assert compare(tracked, record("short", messages[: len(messages) // 2]))[0] == 1


def moved(stamped):
    position = replace(stamped.pose.position, z=stamped.pose.position.z + 0.25)
    return replace(stamped, pose=replace(stamped.pose, position=position))


@pytest.mark.parametrize(
    ("topic", "index", "change", "said"),
    [
        ("/tracks", 2, lambda m: replace(m, x=m.x + np.float32(0.5)), r"x of track \d+ .* of 0\.5"),
        ("/tracks", 1, lambda m: replace(m, id=m.id[::-1].copy()), r"id\[\d+\] is"),
        ("/tracks", 1, lambda m: replace(m, is_keyframe=not m.is_keyframe), "is_keyframe is"),
        ("/matches", 3, lambda m: replace(m, score=m.score[1:]), r"score has \d+ entries in A"),
        ("/features", 0, lambda m: replace(m, y=m.y * np.float32("nan")), "nan in B"),
        ("/odom/status", 2, lambda m: replace(m, state="lost"), "state is 'tracking' in A and 'lost' in B"),
        ("/camera_pose", 3, moved, r"pose\.position\.z is .* a difference of 0\.25"),
        ("/revisits", 0, lambda m: replace(m, place_name="yard"), "place_name is 'hall'"),
    ],
)
def test_a_changed_message_is_named(topic, index, change, said, messages, record, compare):
    status, text = compare(record("a", messages), record("b", with_message(messages, topic, index, change)))
    assert status == 1
    assert re.match(rf"different: frame {index}, at \S+ s, in {topic}: .*{said}", text)


def test_a_silent_topic_is_a_difference_unless_it_is_left_out(messages, record, compare, refusal):
    bags = record("a", messages), record("b", [each for each in messages if each[0] != "/camera_pose"])
    status, text = compare(*bags)
    assert (status, "only A has messages on /camera_pose" in text) == (1, True)
    assert compare(*bags, "--topic", "tracks", "--topic", "/matches")[0] == 0
    assert "neither bag has results on /trakcs" in refusal("compare", *bags, "--topic", "/trakcs")


def test_a_damaged_message_is_refused(messages, record, refusal):
    bag = record("a", with_message(messages, "/tracks", 1, lambda m: (m.__msgtype__, b"\0\1\0\0")))
    assert "message 1 of /tracks cannot be read" in refusal("compare", bag, bag)


def test_the_points_of_a_feature_cloud_are_compared(record, compare):
    def cloud(*depths):
        points = [message("geometry_msgs/Point32", 0, 0, depth) for depth in depths]
        ids = message("sensor_msgs/ChannelFloat32", "id", np.arange(len(depths), dtype=np.float32))
        return [("/feature", message("sensor_msgs/PointCloud", header("camera"), points, [ids]))]

    first, topic = record("a", cloud(1, 1)), ("--topic", "/feature")
    assert compare(first, record("same", cloud(1, 1)), *topic)[0] == 0
    assert "points.z[1] is 1.0 in A and 3.0 in B" in compare(first, record("moved", cloud(1, 3)), *topic)[1]
    assert "has 2 entries in A and 0 in B" in compare(first, record("none", cloud()), *topic)[1]
