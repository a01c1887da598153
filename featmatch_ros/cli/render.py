"""Render a stereo camera's walk through a room, with an IMU and the true poses, to try the commands on."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from featmatch_ros.cli.options import positive
from featmatch_ros.demo.scene_bag import true_pose, write_scene_bag
from featmatch_ros.errors import InputError
from featmatch_ros.files import write_bytes, writing
from featmatch_ros.io.calibration.writer import write_calibration
from featmatch_ros.io.output.result_files import trajectory_row
from featmatch_ros.io.recordings.recording import open_recording
from featmatch_ros.pictures import write_picture

MAX_FRAMES = 1000  # which three digits can number


def add_arguments(parser: ArgumentParser) -> None:
    """The flags of `featmatch render`."""
    add = parser.add_argument
    add("folder", type=Path, help="a new folder, for bag/, left/, right/, camchain.yaml and truth.txt")
    add("--frames", type=positive(int), default=100, metavar="N", help="how many, at 20 Hz. Default: 100")
    add("--small", action="store_true", help="images of 320x200 in place of 640x400")


def run(args: Namespace) -> None:
    """Write the bag, and then its pictures and its calibration as files too."""
    folder: Path = args.folder
    if args.frames > MAX_FRAMES:
        raise InputError(f"--frames must be at most {MAX_FRAMES}")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder")
    with writing(folder):
        write_scene_bag(folder / "bag", args.frames, *((320, 200) if args.small else (640, 400)))
    recording = open_recording(folder / "bag", stereo=True)
    write_calibration(folder / "camchain.yaml", recording.rig)
    rows = ["# timestamp x y z qx qy qz qw\n"]
    for index, frame in enumerate(recording.frames()):
        for side, image in zip(("left", "right"), frame.images, strict=True):
            write_picture(folder / side / f"{index:03}.png", np.asarray(image))
        stamp_ns = frame.stamp_ns or 0
        rows.append(trajectory_row(stamp_ns, true_pose(stamp_ns)))
    write_bytes(folder / "truth.txt", "".join(rows).encode())
    print(f"{args.frames} stereo frames are in {folder}")
