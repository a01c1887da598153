"""What the launch files share: their arguments, and the nodes that those describe."""

import difflib
import sys
import tempfile
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch.event_handlers import OnShutdown
from launch.logging import get_logger
from launch_ros.actions import Node

from featmatch_ros.errors import InputError
from featmatch_ros.io.text import parse_yaml, read_text
from featmatch_ros.ros.base.stored_cameras import PLACEHOLDER
from featmatch_ros.ros.node_settings import MatcherSettings, OdometrySettings
from featmatch_ros.settings import Options, option_specs, unknown_name

# Launch argument: the topic that it remaps.
TOPICS = {
    "image": "image",
    "camera_info": "camera_info",
    "depth": "depth",
    "right_image": "right/image",
    "right_camera_info": "right/camera_info",
    "imu": "imu",
    "mask_topic": "mask",
    "wheel_odom": "wheel_odom",
    "odom_topic": "odom",
    "tf_topic": "/tf",
    "tf_static_topic": "/tf_static",
}
CAMERA_TOPICS = "image", "camera_info", "depth", "right/image", "right/camera_info", "mask"
ODOMETRY_TOPICS = "wheel_odom", "odom"
GENERAL = {
    "namespace": ("", "The nodes' namespace."),
    "params_file": ("", "A ROS parameter file. Launch arguments that are given override it."),
    "respawn": (
        "false",
        "Start the nodes' process again if it exits, as it does after losing its CUDA context.",
    ),
    "use_sim_time": ("", "Follow /clock."),
}
PARAMETERS = option_specs(MatcherSettings) | option_specs(OdometrySettings)
TYPO_SIMILARITY = 0.8  # by difflib, from which on another file's argument looks like a slip for one of ours


class _Text(str):
    """A string that YAML gets in quotes. PyYAML leaves y and 1e3 bare, and ROS reads True and 1000.0."""


yaml.SafeDumper.add_representer(
    _Text, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style='"')
)


def _boolean(name: str, text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise InputError(f"{name} must be true or false, not '{text}'")
    return text.lower() in ("true", "1")


def _names(text: str) -> list[str]:
    return [word.strip(" '\"") for word in text.strip("[]").split(",")]


def _parameter(name: str, default: object, text: str) -> object:
    """A launch argument's text as the parameter's type."""
    if isinstance(default, bool):
        return _boolean(name, text)
    if isinstance(default, tuple):
        return list(map(_Text, _names(text)))
    if isinstance(default, str):
        return _Text(text)
    try:
        kind: Any = type(default)
        return kind(text)
    except ValueError as error:
        raise InputError(f"{name} must be of type {type(default).__name__}, not '{text}'") from error


def _cleaned(tree: Any, overridden: Collection[str], name: str = "") -> Any:
    """A parameter file's content without its empty and overridden values, and with our texts quoted."""
    if isinstance(tree, dict):
        return {
            key: _cleaned(value, overridden, key)
            for key, value in tree.items()
            if value not in (None, [], {}) and not (name == "ros__parameters" and key in overridden)
        }
    if isinstance(tree, list):
        return [_cleaned(item, overridden, name) for item in tree]
    if isinstance(tree, str) and name in PARAMETERS and isinstance(PARAMETERS[name].default, str | tuple):
        return _Text(tree)
    return tree


def _read_parameters(path: Path, overridden: Collection[str]) -> Any:
    """ROS's own parser refuses much that editors and OpenCV write.

    It also ranks sections by where their names first appear, so a later file need not override this one.
    """
    found = parse_yaml(read_text(path), path)
    if not isinstance(found, dict) or "ros__parameters" not in str(found):
        raise InputError(f"{path} must hold its parameters under '/**:' and then 'ros__parameters:'")
    return _cleaned(found, overridden)


def _parameter_file(context: LaunchContext, sections: Any) -> str:
    file = tempfile.NamedTemporaryFile("w", suffix=".yaml")  # noqa: SIM115  a respawned node reads it again
    yaml.safe_dump(sections, file, sort_keys=False, width=1 << 20)
    file.flush()
    context.register_event_handler(OnShutdown(on_shutdown=lambda *_: file.close()))
    return file.name


def _warn_of_unknown_arguments(own_arguments: Collection[str], context: LaunchContext) -> None:
    """A file that is included sees its includer's arguments too, so there only near misses count."""
    known = [*GENERAL, *TOPICS, *PARAMETERS, *own_arguments]
    this_file = Path(context.get_locals_as_dict().get("current_launch_file_path", "")).name
    is_included = all(Path(word).name != this_file for word in sys.argv)
    on_command_line = {word.partition(":=")[0] for word in context.argv}
    for name in context.launch_configurations.keys() - set(known):
        if is_included:
            is_qualified = name.endswith(tuple(f"_{each}" for each in known))  # such as use_namespace
            is_slip = not is_qualified and bool(
                difflib.get_close_matches(name, known, cutoff=TYPO_SIMILARITY)
            )
        else:
            is_slip = name in on_command_line
        if is_slip:
            get_logger("featmatch_ros").warning(
                f"{unknown_name('launch argument', name, known)}. It is ignored"
            )


def _remappings(given: dict[str, str], cameras: list[str]) -> list[tuple[str, str]]:
    """A camera's topic that holds {camera} is remapped for each of `cameras`."""
    rules = []
    for key, topic in TOPICS.items():
        if key in given and topic in CAMERA_TOPICS and PLACEHOLDER in given[key]:
            if not cameras:
                raise InputError(f"{key} holds {PLACEHOLDER}, so give the launch argument cameras too")
            rules += [(f"{name}/{topic}", given[key].replace(PLACEHOLDER, name)) for name in cameras]
        elif key in given:
            rules.append((topic, given[key]))
    return rules


def _start(nodes: dict[str, type[Options]], stereo: bool, context: LaunchContext) -> list[Node]:
    given = {name: text for name, text in context.launch_configurations.items() if text != ""}
    if stereo:
        given.setdefault("stereo", "true")
    files = (
        [_read_parameters(Path(given["params_file"]).expanduser(), given)] if "params_file" in given else []
    )
    sections = {}
    for name, settings in nodes.items():
        defaults = {"use_sim_time": False} | {
            key: spec.default for key, spec in option_specs(settings).items()
        }
        own = {key: _parameter(key, default, given[key]) for key, default in defaults.items() if key in given}
        sections[f"/**/{name}"] = {"ros__parameters": own}
    process = Node(
        package="featmatch_ros",
        executable="front_end" if "odometry" in nodes else "matcher",
        namespace=given.get("namespace", ""),
        parameters=[_parameter_file(context, each) for each in (*files, sections)],
        remappings=_remappings(given, _names(given["cameras"]) if "cameras" in given else []),
        respawn=_boolean("respawn", given.get("respawn", "false")),
        respawn_delay=1.0,
        output="screen",
    )
    return [process]


def describe(
    stereo: bool = False, odometry: bool = False, own_arguments: Collection[str] = ()
) -> LaunchDescription:
    """The matcher node, and on request the odometry node in its process. Each parameter is an argument.

    `own_arguments` names those that the calling file declares, so that they are not taken for slips.
    """
    nodes: dict[str, type[Options]] = {"matcher": MatcherSettings}
    if odometry:
        nodes["odometry"] = OdometrySettings
    texts = {
        key: f"The topic to use as {topic}."
        for key, topic in TOPICS.items()
        if odometry or topic not in ODOMETRY_TOPICS
    }
    for settings in nodes.values():
        for key, spec in option_specs(settings).items():
            texts.setdefault(key, spec.metadata["text"])
    arguments = GENERAL | {key: ("true" if key == "autostart" else "", text) for key, text in texts.items()}
    declared = [
        DeclareLaunchArgument(key, default_value=value, description=text)
        for key, (value, text) in arguments.items()
    ]
    check = OpaqueFunction(function=partial(_warn_of_unknown_arguments, own_arguments))
    start = OpaqueFunction(function=partial(_start, nodes, stereo))
    # The group keeps our empty defaults from the files that a bringup includes after this one.
    return LaunchDescription([GroupAction([*declared, check, start])])
