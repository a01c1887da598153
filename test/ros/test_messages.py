import sys

import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message

from featmatch_ros import Features, InputError, msg
from featmatch_ros.ros.messages import features_message, image_message, pixels_of
from support.images import room
from tools.probe import header


def signed(grey):
    message = image_message(header(1), grey.astype("<i2") * 4)
    message.encoding = "16SC1"
    return message


def test_cv_bridge_reads_an_encoding_that_we_lack():
    pytest.importorskip("cv_bridge")
    assert np.array_equal(pixels_of(signed(room())), room().astype(int) * 4)


def test_without_cv_bridge_the_encoding_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv_bridge", None)
    with pytest.raises(InputError, match=r"'16sc1'.*cv_bridge"):
        pixels_of(signed(room()))


def described(count):
    random = np.random.default_rng(0)
    return Features(64, 48, *(random.random(shape, np.float32) for shape in ((count, 2), count, (count, 8))))


@pytest.mark.parametrize("count", [0, 5])
def test_features_come_back_from_their_message(count):
    sent = described(count)
    wire = serialize_message(features_message(header(1), "aliked", sent, 8))
    received = Features.from_message(deserialize_message(wire, msg.Features))
    assert (received.width, received.height, received.extractor) == (64, 48, "aliked")
    for name in ("keypoints", "scores", "descriptors"):
        assert np.array_equal(getattr(received, name), getattr(sent, name))


def test_a_message_may_lack_descriptors_but_not_some_of_them():
    message = features_message(header(1), "aliked", described(5), 8)
    message.descriptors = message.descriptors[:-8]
    with pytest.raises(InputError, match="5 x, 5 y and 32 numbers"):
        Features.from_message(message)
    message.descriptors = []
    assert Features.from_message(message).descriptors is None
