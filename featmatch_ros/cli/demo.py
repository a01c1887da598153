"""Launch the node, replay a recording into it, print how it did, and save a picture."""

import os
import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featmatch_ros.cli.options import add_input, add_rig, add_settings, recording_of, settings_of
from featmatch_ros.cli.play import require_ros
from featmatch_ros.demo import scene
from featmatch_ros.demo.scene_bag import true_pose, write_scene_bag
from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.estimation.consensus import moves_with_scene
from featmatch_ros.frontend.grey import GreyConverter
from featmatch_ros.frontend.results import Matches
from featmatch_ros.io.output.drawing import TrackPainter
from featmatch_ros.io.recordings.frames import Recording
from featmatch_ros.models.zoo import choose_model, model_files
from featmatch_ros.pictures import check_picture_name, write_picture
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


def _print_scores(scores: list[_Score], rendered: bool) -> None:
    matches, correct, tracks, latency = np.array(scores[1:] or scores).T  # the first frame has no matches
    share = correct.sum() / max(1, matches.sum())
    median, high = np.percentile(1e3 * latency, (50, 99))
    judge = "of the true position" if rendered else "of one rigid motion (this recording has no ground truth)"
    print(f"\nframes    {len(scores)} sent, {len(scores)} answered")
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


def _show(recording: Recording, args: Namespace, rendered: bool) -> None:
    from featmatch_ros.ros.replay.demo_run import DemoRun

    demo = DemoRun(recording, settings_of(args))
    painter = TrackPainter()
    to_grey = GreyConverter(args.bit_depth or 0)
    scores = []
    with closing(demo.replies()) as replies:
        for reply in replies:
            if rendered:
                stamps = reply.reference_stamp_ns, reply.frame.stamp_ns
                correct = _count_true(reply.matches, recording.cameras[0], *stamps)
            else:
                correct = _count_rigid(reply.matches)
            scores.append(_Score(len(reply.matches), correct, len(reply.tracks), reply.latency))
            picture = painter.draw_with_matches(
                to_grey(reply.frame.image), replace(reply.tracks, matches=reply.matches)
            )
    write_picture(args.plot, picture)
    _print_scores(scores, rendered)
    if demo.with_odometry:
        _print_path(demo.positions, rendered)
    print(f"picture   {args.plot}")


def run(args: Namespace) -> None:
    """Without an input, the recording is a bag of the rendered room."""
    require_ros("demo")
    check_picture_name(args.plot)
    settings = Settings().updated(settings_of(args))
    model_files(choose_model(settings)[0], settings)  # missing weights are refused before anything starts
    os.environ.setdefault("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    rendered = args.input is None
    with tempfile.TemporaryDirectory() as folder:
        if rendered:
            args.input = Path(folder, "room")
            write_scene_bag(args.input, FRAMES)
        _show(recording_of(args, find_range=True), args, rendered)
