import sys

import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.ros.messages import image_message, pixels_of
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
