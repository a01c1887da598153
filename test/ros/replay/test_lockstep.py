"""`featmatch play` beside a lossless node."""

import signal

import numpy as np
import pytest
from sensor_msgs.msg import Image

from featmatch_ros import msg
from featmatch_ros.pictures import write_picture
from support.nodes import FAST, play
from support.rigs import image

FRAMES = 500
SMALL = FAST | {"max_keypoints": 32, "max_tracks": 20, "lossless": True}
NAMES = {"image": "image"}


def listing(folder, stamps):
    """Frames that go to and fro over a few small pictures."""
    for n in range(4):
        write_picture(folder / f"{n}.png", np.ascontiguousarray(image(n)[80:144, 100:196]))
    rows = [f"{100 + stamp / 20:.2f} {abs(n % 6 - 3)}.png\n" for n, stamp in enumerate(stamps)]
    (folder / "rgb.txt").write_text("".join(rows))
    return folder / "rgb.txt"


def test_a_long_burst_into_a_short_queue_of_a_late_node_is_answered_whole_and_twice_alike(probe):
    recording = listing(probe.folder, range(FRAMES))
    answers = []
    for kind, topic in ((msg.Matches, "matches"), (msg.Tracks, "tracks")):
        probe.node.create_subscription(kind, topic, probe.received[topic].append, FRAMES, raw=True)
    for run in (1, 2):
        player = play(probe, recording, NAMES, "--rate", "1000")
        probe.until(lambda run=run: probe.log.count("waiting for a subscriber of") == run)
        probe.launch("matcher.launch.py", queue_size=8, autostart=False, **SMALL)
        probe.until(lambda: probe.state_of(f"{probe.namespace}/matcher"))  # so it knows our subscriptions
        probe.bring_up()
        probe.until(lambda player=player: player.poll() is not None)
        assert player.returncode == 0
        probe.until(lambda: len(probe.received["matches"]) == len(probe.received["tracks"]) == FRAMES)
        answers.append([probe.received[topic].copy() for topic in ("matches", "tracks")])
        assert probe.stop(probe.process) == 0
        probe.process = None
        for messages in probe.received.values():
            messages.clear()
    assert probe.log.count(f"published {FRAMES} frames, and {probe.namespace}/matcher answered them all") == 2
    assert answers[0] == answers[1]
    assert len(set(answers[0][1])) == FRAMES


def test_it_fails_if_a_frame_is_not_answered(probe):
    probe.activate(**SMALL)
    assert play(probe, listing(probe.folder, [0, 1, 1, 2]), NAMES).wait(120) == 1
    assert f"1 of 4 frames were not answered (frame 2: {probe.namespace}/matcher skipped a frame" in probe.log


@pytest.mark.parametrize("end", ["deactivate", "exit"])
def test_it_fails_if_the_node_stops(probe, end):
    probe.activate(**SMALL)
    matches = probe.listen(msg.Matches, "matches")
    player = play(probe, listing(probe.folder, range(20)), NAMES, "--loop")
    probe.until(lambda: matches)
    assert probe.change("deactivate") if end == "deactivate" else not probe.stop(probe.process)
    assert player.wait(120) == 1
    assert "matcher stopped after" in probe.log


def test_it_fails_if_the_node_missed_the_start_while_another_listened(probe):
    probe.start(**SMALL)
    images = probe.received["image"]
    probe.node.create_subscription(Image, "image", images.append, 10)
    player = play(probe, listing(probe.folder, range(100)), NAMES)
    probe.until(lambda: images)
    player.send_signal(signal.SIGSTOP)  # so that it cannot end before the node is up
    probe.bring_up()
    player.send_signal(signal.SIGCONT)
    assert player.wait(120) == 1
    assert "started too late" in probe.log
