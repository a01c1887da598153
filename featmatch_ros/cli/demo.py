"""Launch the node, replay a recording into it, print how it did, and save a picture."""

import tempfile
import time
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from featmatch_ros.cli.options import add_input, add_rig, add_settings, recording_of, settings_of
from featmatch_ros.cli.play import require_ros
from featmatch_ros.demo import scene
from featmatch_ros.demo.scene_bag import true_pose, write_scene_bag
from featmatch_ros.geometry.camera import Camera
from featmatch_ros.geometry.consensus import moves_with_scene
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.io.output.drawing import TrackPainter
from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.matching.features import Features
from featmatch_ros.matching.matches import Matches
from featmatch_ros.models.zoo import choose_model, model_files
from featmatch_ros.pictures import check_picture_name, write_picture
from featmatch_ros.sensors.grey import GreyConverter
from featmatch_ros.settings import Settings

FRAMES = 50
CORRECT_PX = 3.0


class _Score(NamedTuple):
    """Of one frame."""

    matches: int
    correct: int
    tracks: int
    latency: float  # seconds


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch demo`."""
    add_input(parser, optional=True)
    parser.add_argument(
        "--plot", type=Path, default=Path("demo_output/demo.png"), metavar="F", help="the picture"
    )
    add_rig(parser)
    add_settings(parser, tracking=True)


def _count_true(matches: Matches, camera: Camera, before_ns: int, after_ns: int) -> int:
    """Matches that end where the rendered room puts their point."""
    if not len(matches):
        return 0
    expected = scene.transfer(matches.points0, camera, true_pose(before_ns), true_pose(after_ns))
    return int((np.hypot(*(expected - matches.points1).T) < CORRECT_PX).sum())


def _count_rigid(matches: Matches) -> int:
    """Matches that agree with one motion of the camera."""
    return int(moves_with_scene(matches.points0, matches.points1, CORRECT_PX, np.ones(len(matches))).sum())


def _print_scores(scores: list[_Score], sent: int, rendered: bool) -> None:
    matches, correct, tracks, latency = np.array(scores[1:] or scores).T  # the first frame has no matches
    share = correct.sum() / max(1, matches.sum())
    median, high = np.percentile(1e3 * latency, (50, 99))
    judge = "of the true position" if rendered else "of one rigid motion (this recording has no ground truth)"
    print(f"\nframes    {sent} sent, {len(scores)} answered")
    print(f"matches   {matches.mean():.0f} a frame, and {tracks.mean():.0f} tracks")
    print(f"accuracy  {share:.1%} of matches within {CORRECT_PX:.0f} px {judge}")
    print(f"latency   p50 {median:.1f} ms, p99 {high:.1f} ms, from image published to results received")


def _print_path(positions: dict[int, np.ndarray], rendered: bool) -> None:
    stamps = sorted(positions)
    path = np.array([positions[stamp] for stamp in stamps]).reshape(-1, 3)
    line = f"odometry  {len(path)} poses over {np.linalg.norm(np.diff(path, axis=0), axis=1).sum():.2f} m"
    if rendered and stamps:
        true_end = (np.linalg.inv(true_pose(stamps[0])) @ true_pose(stamps[-1]))[:3, 3]
        line += f", ending {100 * np.linalg.norm(true_end - path[-1]):.1f} cm from the truth"
    print(line)


def _matches_of(message: Any) -> Matches:
    """A `Matches` message has only the matched keypoints, so match i pairs keypoint i with keypoint i."""
    scores = np.array(message.score)
    first = Features(message.width, message.height, np.column_stack([message.x0, message.y0]), scores)
    second = Features(message.width, message.height, np.column_stack([message.x1, message.y1]), scores)
    indices = np.arange(len(scores))
    return Matches(first, second, np.column_stack([indices, indices]), scores, 0)


def _positions(poses: list[Any]) -> dict[int, np.ndarray]:
    """Those of `Odometry` messages by their stamps, along the first camera's optical axes."""
    in_body = {stamp_ns(pose.header.stamp): pose.pose.pose.position for pose in poses}
    return {stamp: np.array([-body.y, -body.z, body.x]) for stamp, body in in_body.items()}


def _show(recording: Recording, args: Namespace, rendered: bool) -> None:
    from featmatch_ros.ros.messages import tracks_of
    from featmatch_ros.testing.replaying import connected

    with_odometry = len(recording.cameras) == 2 or bool(recording.cameras and recording.depth)
    file = "odometry.launch.py" if with_odometry else "matcher.launch.py"
    topics = ["matches", "tracks", *(["odom", "odom/status"] if with_odometry else [])]
    arguments = {"stereo": len(recording.streams) == 2, **settings_of(args)}
    painter = TrackPainter()
    to_grey = GreyConverter(args.bit_depth or 0)
    scores = []
    with connected(recording, file, topics, arguments) as (player, listener):
        for frame in player.play(recording.frames(), 1):
            latency = time.monotonic() - player.sent_at
            frame_ns = frame.stamp_ns or 0
            listener.await_frame(frame_ns)
            message = listener.messages["matches"].pop()
            tracks = replace(tracks_of(listener.messages["tracks"].pop()), matches=_matches_of(message))
            assert tracks.matches is not None
            if rendered:
                stamps = stamp_ns(message.reference_stamp), frame_ns
                correct = _count_true(tracks.matches, recording.cameras[0], *stamps)
            else:
                correct = _count_rigid(tracks.matches)
            scores.append(_Score(len(tracks.matches), correct, len(tracks), latency))
            picture = painter.draw_with_matches(to_grey(np.asarray(frame.images[0])), tracks)
        if not scores:
            player.finish()
    write_picture(args.plot, picture)
    _print_scores(scores, player.lockstep.sent, rendered)
    if with_odometry:
        _print_path(_positions(listener.messages["odom"]), rendered)
    print(f"picture   {args.plot}")


def run(args: Namespace) -> None:
    """Without an input, the recording is a bag of the rendered room."""
    require_ros("demo")
    check_picture_name(args.plot)
    settings = Settings().updated(settings_of(args))
    model_files(choose_model(settings)[0], settings)  # missing weights are refused before anything starts
    rendered = args.input is None
    with tempfile.TemporaryDirectory() as folder:
        if rendered:
            args.input = Path(folder, "room")
            write_scene_bag(args.input, FRAMES)
        _show(recording_of(args, find_range=True), args, rendered)
