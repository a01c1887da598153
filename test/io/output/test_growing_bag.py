import os
import signal
import time
from contextlib import closing

import pytest
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore

from featmatch_ros.io.output.growing_bag import GrowingBag

STORE = get_typestore(Stores.ROS2_HUMBLE)
TOPICS = {"/text": "std_msgs/msg/String"}


def payload(number):
    return number.to_bytes(4, "little") * 20_000


def check(folder):
    """Returns the number of messages, which are the first ones and are all that the metadata tells of."""
    with Reader(folder) as reader:
        found = [(stamp, bytes(data)) for _, stamp, data in reader.messages()]
        assert found == [(number, payload(number)) for number in range(reader.message_count)]
        assert reader.duration == len(found)
    return len(found)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("delay", [0.002 * n for n in range(8)])
def test_a_writer_that_does_nothing_but_commit_can_be_killed_at_any_moment(tmp_path, delay):
    bag = GrowingBag(tmp_path / "bag", TOPICS, STORE)
    bag.write("/text", 0, payload(0))
    bag.commit()
    if (child := os.fork()) == 0:
        try:
            for number in range(1, 1000):
                bag.write("/text", number, payload(number))
                bag.commit()
        finally:
            os._exit(1)
    time.sleep(delay)
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert check(tmp_path / "bag") >= 1


@pytest.mark.parametrize("commits", [0, 1, 2, 3])
def test_a_closed_bag_has_one_database_with_every_message(tmp_path, commits):
    with closing(GrowingBag(tmp_path / "bag", TOPICS, STORE)) as bag:
        for number in range(4):
            bag.write("/text", number, payload(number))
            if number < commits:
                bag.commit()
    assert {path.name for path in tmp_path.glob("bag/*")} == {"metadata.yaml", "bag.db3"}
    assert check(tmp_path / "bag") == 4
