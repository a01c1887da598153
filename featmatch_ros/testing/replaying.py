"""`replay`: a recording and a launch file in; the messages out."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.io.recordings.recording import open_recording
from featmatch_ros.ros.replay.player import Player
from featmatch_ros.testing.launched import LaunchFile, launched
from featmatch_ros.testing.listener import Listener, Messages

TIMEOUT = 600.0  # seconds; a first start on a GPU builds the engines


@contextmanager
def connected(
    recording: Recording,
    launch_file: LaunchFile,
    topics: Iterable[str],
    arguments: Mapping[str, Any],
    timeout: float = TIMEOUT,
) -> Iterator[tuple[Player, Listener]]:
    """Launch, and give a player on the nodes' inputs and a listener on `topics`, all ready for a frame."""
    with launched(launch_file, {"lossless": True, **arguments}, timeout) as session:
        inputs = session.await_inputs(recording.left.name)
        player = Player(
            session,
            recording,
            inputs,
            with_clock=str(arguments.get("use_sim_time")).lower() == "true",
            bit_depth=int(arguments.get("bit_depth", 0)),
            frame_id=recording.left.frame_id,
        )
        listener = Listener(session, topics)
        player.await_listener(lossless=True)
        yield player, listener


def replay(
    recording: str | os.PathLike[str],
    launch_file: LaunchFile = "matcher.launch.py",
    topics: Iterable[str] = ("matches",),
    arguments: Mapping[str, Any] | None = None,
    *,
    until: Callable[[Messages], object] | None = None,
    timeout: float = TIMEOUT,
    **recording_options: Any,
) -> Messages:
    """Every message of `topics`, by topic, for a recording that is played as fast as the nodes answer.

    `launch_file` is the name of one of ours, a path, or a package and a name. It gets `arguments` and
    `lossless:=true`. `until` gets the messages so far, and says whether nodes other than ours are done too.
    No wait lasts longer than `timeout` seconds. `recording_options` are those of `featmatch play`, such as
    `topic` and `calibration`.

    Raises `ReplayError` unless every frame was answered.
    """
    files = recording_options.pop("calibration", ())
    files = [Path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    opened = open_recording(Path(recording), find_range=True, calibration=files, **recording_options)
    topics = [topics] if isinstance(topics, str) else topics
    with connected(opened, launch_file, topics, arguments or {}, timeout) as (player, listener):
        for frame in player.play(opened.frames(), math.inf):
            listener.await_frame(frame.stamp_ns or 0)
        player.finish()
        if until:
            player.session.until(lambda: until(listener.take()), "the condition `until`")
        listener.catch_up()
        return listener.messages
