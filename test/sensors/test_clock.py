from featmatch_ros import StaleFrameError
from featmatch_ros.sensors.clock import Clock, nanoseconds


def test_the_clock_skips_the_odd_frame_and_sees_jumps():
    def verdict(stamp):
        try:
            return "jump" if clock.advance(stamp and nanoseconds(stamp))[1] else "next"
        except StaleFrameError:
            return "skip"

    clock = Clock()
    assert [verdict(t) for t in (10, 10.1, 10.1, 10.05, 10.2, 3, 3.1)] == [
        "next",
        "next",
        "skip",
        "skip",
        "next",
        "jump",
        "next",
    ]
    assert [verdict(t) for t in (2.9, 2.93, 2.96, 2.99)] == ["skip", "skip", "jump", "next"]
    clock = Clock()
    assert [verdict(t) for t in (0, 0, 0, None)] == ["next"] * 4
