import os
from types import SimpleNamespace

import pytest

from featmatch_ros.ros.base import middleware
from featmatch_ros.ros.base.middleware import large_image_remedy
from featmatch_ros.ros.matcher.health import Health

SMALL = 320 * 240
LARGE = 1920 * 1080


def diagnosis(milliseconds, size, is_reliable=False, busy=0):
    health = Health("/image", is_reliable)
    for stamp in milliseconds:
        health.count("received")
        health.received(stamp * 10**6, size)
    health.count("busy", busy)
    for _ in range(len(milliseconds) - busy):
        health.published(0, 1, 1, 1)
    return health.status("matcher", {"backend": "cpu"}).message


@pytest.mark.parametrize(
    ("size", "is_reliable", "blames_dds"), [(LARGE, False, True), (SMALL, False, False), (LARGE, True, False)]
)
def test_the_middleware_is_blamed_only_where_it_can_be_the_cause(size, is_reliable, blames_dds):
    message = diagnosis([0, 50, 100, 150, 200, 300], size, is_reliable)
    assert "going missing" in message
    assert ("DDS" in message) == blames_dds


def test_a_pause_is_no_loss():
    assert diagnosis([0, 50, 100, 150, 200, 3200], LARGE) == "the stream paused: its stamps skip 3.0 s"


def test_dropping_most_frames_is_a_warning():
    assert diagnosis(range(0, 1000, 50), SMALL, busy=3) == "OK"
    assert "19 of 20 frames were dropped because the node was busy" in diagnosis(
        range(0, 1000, 50), SMALL, busy=19
    )


def test_the_advice_fits_the_middleware():
    assert "fastdds_big_images.xml" in large_image_remedy(LARGE, "rmw_fastrtps_cpp")
    assert "rmem_max" in large_image_remedy(LARGE, "rmw_cyclonedds_cpp")
    assert large_image_remedy(LARGE, "rmw_zenoh_cpp") == ""


@pytest.mark.parametrize(("release", "prefix"), [("jazzy", "FASTRTPS"), ("kilted", "FASTDDS")])
def test_the_profile_is_named_by_the_variable_of_the_release(monkeypatch, release, prefix):
    monkeypatch.setattr(
        os, "environ", {"ROS_DISTRO": release, "AMENT_PREFIX_PATH": os.environ["AMENT_PREFIX_PATH"]}
    )
    monkeypatch.setattr(middleware, "SHARED_MEMORY_NEEDED", 0)
    variable = f"{prefix}_DEFAULT_PROFILES_FILE"
    assert middleware.profile_environment().keys() == {variable, "CYCLONEDDS_URI"}
    assert variable in large_image_remedy(LARGE, "rmw_fastrtps_cpp")


def test_a_node_that_works_off_its_queue_does_not_call_its_input_silent(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("featmatch_ros.ros.matcher.health.time", SimpleNamespace(monotonic=lambda: now[0]))
    health = Health("/image", is_reliable=True)
    health.count("received")
    health.received(0, SMALL)

    def message_after(seconds):
        now[0] += seconds
        health.check_silence(publishers=1)
        return health.status("matcher", {"backend": "cpu"}).message

    assert message_after(60) == "OK"
    health.published(0, 1, 1, 1)
    assert message_after(1) == "OK"
    assert "silent" in message_after(60)
