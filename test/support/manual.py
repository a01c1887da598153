"""Reads a manual's examples, and runs them."""

import re
import shlex
import shutil

from featmatch_ros.cli.main import main, make_parser
from support.calibrations import ROS_YAML
from support.images import GOLDEN
from tools.write_reference import CHECKOUT

TUTORIAL, DRONE, JUDGING, DEPLOYING = (
    CHECKOUT / f"docs/{name}.md" for name in ("tutorial", "drone", "evaluate", "deploying")
)
README = CHECKOUT / "README.md"
FRAMES = 12  # of the rendered room
QUICK = "--backend", "cpu", "--preset", "fast"


def blocks(pages, language):
    return [
        block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


def commands(pages):
    lines = (line for block in blocks(pages, "sh") for line in block.replace("\\\n", " ").splitlines())
    return [words for line in lines if (words := shlex.split(line.removeprefix("./run "), comments=True))]


def parsed_featmatch_commands(pages):
    """The arguments of each. One that does not parse exits."""
    found = [words[words.index("featmatch") + 1 :] for words in commands(pages) if "featmatch" in words]
    ours = [words[: words.index("--ros-args")] if "--ros-args" in words else words for words in found]
    return [make_parser().parse_args(words) for words in ours]


def launch_commands(pages):
    """The file of each, and the names of its arguments."""
    found = [words[3:] for words in commands(pages) if words[:3] == ["ros2", "launch", "featmatch_ros"]]
    return [(file, {argument.split(":=")[0] for argument in arguments}) for file, *arguments in found]


def programs(pages):
    """The Python examples that need no ROS."""
    needs_ros = "rclpy", "featmatch_ros.testing"
    return [code for code in blocks(pages, "python") if not any(name in code for name in needs_ros)]


def write_example_files(folder):
    """The files that those examples name."""
    for name, source in (("a.png", "first.png"), ("b.png", "near.png")):
        shutil.copy(GOLDEN / source, folder / name)
    (folder / "camera.yaml").write_text(
        ROS_YAML.replace("width: 320", "width: 470").replace("height: 240", "height: 300")
    )


def run_featmatch(words):
    """Run a `featmatch` command in this process, on the CPU, and with a smaller room than it asks for."""
    more = {"render": ("--small", "--frames", str(FRAMES)), "evaluate": (), "compare": ()}
    assert main([*words[1:], *more.get(words[1], QUICK)]) == 0, shlex.join(words)


def link_own_files(folder, room):
    """The rendered room, under its own name and under those of the reader's own files."""
    names = {
        "room": "",
        "my_bag": "bag",
        "groundtruth.txt": "truth.txt",
        "camchain-imucam.yaml": "camchain.yaml",
    }
    for name, source in names.items():
        (folder / name).symlink_to(room / source)
