"""What arrives at the node: encodings, bad frames, odd stamps and QoS."""

import signal
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.utilities import get_rmw_implementation_identifier
from sensor_msgs.msg import CompressedImage, Image

from featmatch_ros import msg
from featmatch_ros.runtime.self_check import agreement
from support.encoded import encode, tinted
from support.images import room
from support.nodes import FAST, points
from support.rigs import image
from tools.probe import raw_image

BEST_EFFORT = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)


def test_encodings_give_the_matches_of_the_grey_image(probe):
    probe.activate(**FAST)
    found = {}
    for encoding in ("mono8", "rgb8", "bgra8", "mono16", "yuv422", "nv21", "bayer_grbg8"):
        probe.ask(raw_image(encode(tinted(image(0)), encoding, padding=6, big_endian=True, bits=12)))
        found[encoding] = points(probe.ask(raw_image(encode(tinted(image(1)), encoding))))
    assert len(found["mono8"]) > 150
    assert agreement(found.pop("bayer_grbg8"), found["mono8"], 1) > 0.75
    assert min(agreement(pairs, found["mono8"]) for pairs in found.values()) > 0.97


def test_compressed_transport(probe):
    probe.activate(**FAST, transport="compressed")
    for n in range(2):
        message = CompressedImage(format="png", data=cv2.imencode(".jpg", image(n))[1].tobytes())
        matches = probe.ask(message, topic="image/compressed")
    assert len(matches.score) > 150


def test_bad_frames_are_dropped_counted_and_warned_about_once(probe):
    probe.activate(**FAST, lossless=True)
    first, good = probe.ask(image(0)), vars(encode(tinted(image(1)), "mono8"))
    for change in (
        {"data": good["data"][:-320]},
        {"step": 0},
        {"width": 0},
        {"encoding": "h264"},
        {"height": 1 << 30},
    ):
        probe.send(raw_image(SimpleNamespace(**good | change)))
    assert probe.ask(image(1)).reference_stamp == first.header.stamp
    diagnosis = probe.diagnosis()
    assert [diagnosis[key] for key in ("received", "published", "dropped_bad_image")] == ["7", "2", "5"]
    assert probe.log.count("dropped a bad frame") == 1


def test_black_frames_a_new_size_and_odd_stamps(probe):
    probe.activate(**FAST, lossless=True)
    probe.ask(image(0), 10.0)
    black = probe.ask(image(0) * 0, 10.1)
    assert (black.has_reference, len(black.score)) == (True, 0)
    assert "tracking is lost" in probe.diagnosis()["message"]
    probe.ask(image(0), 10.2)
    probe.send(image(5), 10.2)
    probe.send(image(5), 10.15)
    assert probe.ask(image(1), 10.3).reference_stamp.nanosec == 200_000_000
    assert probe.diagnosis()["dropped_stale_stamp"] == "2"

    assert not probe.ask(image(0), 2.0).has_reference
    assert "time jumped back" in probe.log
    smaller = [probe.ask(image(n)[:200]) for n in range(2)]
    assert [(m.has_reference, m.height) for m in smaller] == [(False, 200), (True, 200)]
    assert not any(probe.ask(image(0)[: 210 + n]).has_reference for n in range(20))
    assert 0 < probe.log.count("the image size changed") < 10


def test_lost_frames_are_counted_and_velocities_use_the_real_interval(probe):
    probe.activate(**FAST)
    tracks, canvas = probe.listen(msg.Tracks, "tracks"), room(400, 240)
    for n in (n for n in range(17) if n % 3 != 2):
        probe.ask(canvas[:, 2 * n : 2 * n + 320], 10 + n / 10, answer="tracks")
    assert np.allclose([np.median(message.vx) for message in tracks[1:]], -20, atol=0.5)
    assert probe.diagnosis()["lost_in_transport"] == "5"
    assert "going missing" in probe.log


def test_a_replay_without_stamps_claims_no_velocities(probe):
    probe.activate(**FAST, lossless=True)
    tracks = probe.listen(msg.Tracks, "tracks")
    for n in range(2):
        probe.send(image(n), 0)
    probe.until(lambda: len(tracks) == 2)
    assert (max(tracks[1].age), any(tracks[1].vx)) == (1, False)


def test_a_best_effort_camera_that_started_first_is_heard(probe):
    camera = probe.publisher(Image, "image", BEST_EFFORT, wait=False)
    probe.activate(**FAST)
    probe.until(camera.get_subscription_count)
    assert probe.ask(image(0)).width == 320


def test_silence_and_a_forced_qos_mismatch_are_reported_with_their_remedies(probe):
    probe.activate(**FAST, **{f"qos_overrides.{probe.namespace}/image.subscription.reliability": "reliable"})
    probe.until(lambda: "Nothing publishes it" in probe.diagnosis()["message"])
    probe.publisher(Image, "image", BEST_EFFORT, wait=False)
    probe.until(lambda: "QoS mismatch" in probe.diagnosis()["message"])
    assert "subscription.reliability" in probe.log


def test_a_best_effort_1080p_colour_stream_arrives_whole(probe):
    """Each frame waits for the last one's answer, so that a busy machine cannot overflow a queue."""
    socket_buffer = int(Path("/proc/sys/net/core/rmem_max").read_text())
    if "cyclonedds" in get_rmw_implementation_identifier() and socket_buffer < 4 << 20:
        pytest.skip("Cyclone DDS needs a larger net.core.rmem_max")
    probe.activate(**FAST)
    probe.publisher(Image, "image", BEST_EFFORT)
    frame = raw_image(encode(tinted(cv2.resize(image(0), (1920, 1080))), "rgb8"))
    assert [probe.ask(frame).width for _ in range(12)] == [1920] * 12


@pytest.mark.gpu
def test_a_burst_whose_publishing_overlaps_the_gpu_is_answered_whole_and_in_order(probe):
    probe.activate(**FAST | {"backend": "tensorrt"}, lossless=True)
    tracks = probe.listen(msg.Tracks, "tracks")
    frames = [raw_image(encode(tinted(image(n)), "bayer_grbg8")) for n in range(9)]
    probe.ask(frames[0])
    probe.process.send_signal(signal.SIGSTOP)  # so that all arrive at once
    for frame in frames[1:]:
        probe.send(frame)
    probe.process.send_signal(signal.SIGCONT)
    matches = probe.received["matches"]
    probe.until(lambda: len(tracks) == len(matches) == len(frames))
    stamps = [frame.header.stamp for frame in frames]
    assert [each.header.stamp for each in tracks] == [each.header.stamp for each in matches] == stamps
    assert [each.reference_stamp for each in matches[1:]] == stamps[:-1]
    assert [max(each.age) for each in tracks] == list(range(len(frames)))
    assert probe.change("deactivate")


@pytest.mark.parametrize("queue", [{}, {"lossless": True, "queue_megabytes": 1}], ids=["live", "full queue"])
def test_the_newest_frames_win_and_the_others_are_counted(probe, queue):
    qos = f"qos_overrides.{probe.namespace}/image.subscription"  # so that DDS loses none on the way
    probe.activate(**FAST, **queue, **{f"{qos}.depth": 30, f"{qos}.reliability": "reliable"})
    frame = cv2.resize(image(0), (800, 600))
    probe.ask(frame)
    for _ in range(20):  # each takes far longer to match than to send
        probe.send(frame)
    probe.ask(frame)
    diagnosis = probe.diagnosis()
    assert int(diagnosis["received"]) == int(diagnosis["published"]) + int(diagnosis["dropped_busy"]) == 22
    assert int(diagnosis["dropped_busy"]) > 0
    assert (f"the queue was full, so {diagnosis['dropped_busy']} of 22" in probe.log) == bool(queue)
    assert (diagnosis["level"] == "ERROR") == bool(queue)
