"""Launch the node, replay a recording into it, print how it did, and save a picture."""

import os
import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from featmatch_ros.cli.options import add_input, add_rig, add_settings, recording_of, settings_of
from featmatch_ros.cli.play import require_ros
from featmatch_ros.demo import scene
from featmatch_ros.demo.scene_bag import true_pose, write_scene_bag
from featmatch_ros.frontend.estimation.two_view import moves_with_scene
from featmatch_ros.frontend.results import Features, Matches
from featmatch_ros.io.encodings import stamp_ns
from featmatch_ros.io.output.drawing import TrackPainter
from featmatch_ros.io.recordings.recording import Recording
from featmatch_ros.models.zoo import choose_model, model_files
from featmatch_ros.pictures import check_picture_name, write_picture
from featmatch_ros.settings import Settings

FRAMES = 50
CORRECT_PX = 3.0


def add_arguments(parser: ArgumentParser) -> None:
    add_input(parser, optional=True)
    parser.add_argument(
        "--plot", type=Path, default=Path("demo_output/demo.png"), metavar="F", help="the picture"
    )
    add_rig(parser)
    add_settings(parser, tracking=True)


def _matches_of(message: Any) -> Matches:
    first, second = (
        Features(message.width, message.height, np.column_stack(xy), np.array(message.score))
        for xy in ((message.x0, message.y0), (message.x1, message.y1))
    )
    return Matches(first, second, np.arange(len(first)).repeat(2).reshape(-1, 2), first.scores, 0)


def _count_correct(message: Any, matches: Matches, recording: Recording, rendered: bool) -> int:
    if not rendered or not len(matches):
        return int(
            moves_with_scene(matches.points0, matches.points1, CORRECT_PX, np.ones(len(matches))).sum()
        )
    poses = (true_pose(stamp_ns(stamp)) for stamp in (message.reference_stamp, message.header.stamp))
    expected = scene.transfer(matches.points0, recording.cameras[0], *poses)
    return int((np.hypot(*(expected - matches.points1).T) < CORRECT_PX).sum())


def _report_path(poses: list[Any], rendered: bool) -> None:
    path = np.array([[-p.y, -p.z, p.x] for p in (pose.pose.pose.position for pose in poses)]).reshape(-1, 3)
    line = f"odometry  {len(path)} poses over {np.linalg.norm(np.diff(path, axis=0), axis=1).sum():.2f} m"
    if rendered and poses:
        first, last = (true_pose(stamp_ns(pose.header.stamp)) for pose in (poses[0], poses[-1]))
        miss = np.linalg.norm((np.linalg.inv(first) @ last)[:3, 3] - path[-1])
        line += f", ending {100 * miss:.1f} cm from the truth"
    print(line)


def _show(recording: Recording, args: Namespace, rendered: bool) -> None:
    from featmatch_ros.ros.messages import tracks_of
    from featmatch_ros.ros.replay.demo_run import DemoRun

    demo, painter, rows = DemoRun(recording, settings_of(args)), TrackPainter(), []
    with closing(demo.replies()) as replies:
        for reply in replies:
            matches, tracks = _matches_of(reply.matches), tracks_of(reply.tracks)
            right = _count_correct(reply.matches, matches, recording, rendered)
            rows.append((len(matches), right, len(tracks), reply.latency))
            picture = painter.draw_with_matches(reply.frame.image, replace(tracks, matches=matches))
    write_picture(args.plot, picture)
    matched, correct, tracked, latency = np.array(rows[1:] or rows).T
    judge = "of the true position" if rendered else "of one rigid motion (this recording has no ground truth)"
    print(f"\nframes    {len(rows)} sent, {len(rows)} answered")
    print(f"matches   {matched.mean():.0f} a frame, and {tracked.mean():.0f} tracks")
    share, (median, high) = correct.sum() / max(1, matched.sum()), np.percentile(1e3 * latency, (50, 99))
    print(f"accuracy  {share:.1%} of matches within {CORRECT_PX:.0f} px {judge}")
    print(f"latency   p50 {median:.1f} ms, p99 {high:.1f} ms, from image published to results received")
    if demo.with_odometry:
        _report_path(demo.poses, rendered)
    print(f"picture   {args.plot}")


def run(args: Namespace) -> None:
    require_ros("demo")
    check_picture_name(args.plot)
    settings = Settings().updated(settings_of(args))
    model_files(choose_model(settings)[0], settings)
    os.environ.setdefault("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    with tempfile.TemporaryDirectory() as folder:
        if rendered := args.input is None:
            args.input = Path(folder, "room")
            write_scene_bag(args.input, FRAMES)
        _show(recording_of(args, find_range=True), args, rendered)
