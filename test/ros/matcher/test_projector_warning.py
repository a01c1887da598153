"""The node's diagnostics name an IR projector."""

import cv2
import numpy as np

from support.images import room
from support.nodes import FAST


def test_an_alternating_emitter_is_named(probe):
    probe.activate(**FAST)
    dotted = room().copy()
    for x, y in np.random.default_rng(0).integers((320, 240), size=(500, 2)).tolist():
        cv2.circle(dotted, (x, y), 1, 255, -1)
    for image in (room(), dotted, room(), dotted):
        probe.ask(image)
    assert "IR projector" in probe.diagnosis()["message"]
