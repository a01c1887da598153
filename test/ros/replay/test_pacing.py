from types import SimpleNamespace

import pytest

from featmatch_ros.ros.replay import pacing
from featmatch_ros.sensors.frame import Frame
from featmatch_ros.sensors.imu import ImuSample


def test_frames_and_samples_are_released_at_their_own_times_and_a_frame_follows_its_samples(monkeypatch):
    slept = [100.0]
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
    frames = [
        Frame(ms * 10**6, (), imu=tuple(ImuSample((n + 7) * 10**6, None, None) for n in samples))
        for ms, samples in ((0, [10]), (50, [30, 60]), (100, [80, 100]))
    ]
    released = [(type(item), sum(slept) - 100) for item in pacing.paced(iter(frames), 0.5, 7 * 10**6)]
    kinds, seconds = zip(*released, strict=True)
    assert seconds == pytest.approx([0, 0, 0.06, 0.1, 0.1, 0.16, 0.2, 0.2])
    assert [index for index, kind in enumerate(kinds) if kind is Frame] == [1, 4, 7]
