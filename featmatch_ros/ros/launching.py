"""What the launch files share: their arguments, and the nodes that those describe."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.event_handlers import OnShutdown
from launch_ros.actions import LifecycleNode
from launch_ros.parameter_descriptions import ParameterValue

from featmatch_ros.errors import InputError
from featmatch_ros.io.text import parse_yaml, read_text
from featmatch_ros.ros.node_settings import MatcherSettings, OdometrySettings
from featmatch_ros.settings import Options, option_specs

# Launch argument: the topic that it remaps.
TOPICS = {"image": "image", "camera_info": "camera_info", "depth": "depth"}
RIGHT_TOPICS = {"right_image": "right/image", "right_camera_info": "right/camera_info"}
GENERAL = {
    "namespace": ("", "The nodes' namespace."),
    "params_file": ("", "A ROS parameter file. Launch arguments that are given override it."),
    "respawn": ("false", "Start a node again if it exits, as it does after losing its CUDA context."),
    "use_sim_time": ("", "Follow /clock."),
}


def _boolean(name: str, text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise InputError(f"{name} must be true or false, not '{text}'")
    return text.lower() in ("true", "1")


def _parameter(name: str, default: object, text: str) -> ParameterValue | bool:
    """A launch argument's text as the parameter's type."""
    if isinstance(default, bool):
        return _boolean(name, text)
    if isinstance(default, tuple):
        return ParameterValue(
            [word.strip(" '\"") for word in text.strip("[]").split(",")], value_type=list[str]
        )
    try:
        kind: Any = type(default)
        return ParameterValue(kind(text), value_type=kind)
    except ValueError as error:
        raise InputError(f"{name} must be of type {type(default).__name__}, not '{text}'") from error


def _without_empty_values(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    return {key: _without_empty_values(value) for key, value in tree.items() if value not in (None, [], {})}


def _clean_copy(context: LaunchContext, path: Path) -> str:
    """ROS's own parser refuses much that editors and OpenCV write."""
    found = parse_yaml(read_text(path), path)
    if not isinstance(found, dict) or "ros__parameters" not in str(found):
        raise InputError(f"{path} must hold its parameters under '/**:' and then 'ros__parameters:'")
    copy = tempfile.NamedTemporaryFile("w", suffix=".yaml")  # noqa: SIM115  a respawned node reads it again
    yaml.safe_dump(_without_empty_values(found), copy, sort_keys=False, width=1 << 20)
    copy.flush()
    context.register_event_handler(OnShutdown(on_shutdown=lambda *_: copy.close()))
    return copy.name


def _start(nodes: dict[str, type[Options]], stereo: bool, context: LaunchContext) -> list[LifecycleNode]:
    given = {name: text for name, text in context.launch_configurations.items() if text != ""}
    files = [_clean_copy(context, Path(given["params_file"]).expanduser())] if "params_file" in given else []
    actions = []
    for name, settings in nodes.items():
        defaults = {"use_sim_time": False} | {
            key: spec.default for key, spec in option_specs(settings).items()
        }
        own = {key: _parameter(key, default, given[key]) for key, default in defaults.items() if key in given}
        if stereo and settings is MatcherSettings:
            own.setdefault("stereo", True)
        node = LifecycleNode(
            package="featmatch_ros",
            executable=name,
            name=name,
            namespace=given.get("namespace", ""),
            parameters=[*files, own] if own else files,
            remappings=[
                (topic, given[key]) for key, topic in (TOPICS | RIGHT_TOPICS).items() if key in given
            ],
            respawn=_boolean("respawn", given.get("respawn", "false")),
            respawn_delay=1.0,
            output="screen",
        )
        actions.append(node)
    return actions


def describe(stereo: bool = False, odometry: bool = False) -> LaunchDescription:
    """The matcher node, and on request the odometry node. Every parameter is also a launch argument."""
    nodes: dict[str, type[Options]] = {"matcher": MatcherSettings}
    if odometry:
        nodes["odometry"] = OdometrySettings
    texts = {key: f"The topic to read as {topic}." for key, topic in (TOPICS | RIGHT_TOPICS).items()}
    texts |= {
        key: spec.metadata["text"] for kind in nodes.values() for key, spec in option_specs(kind).items()
    }
    arguments = GENERAL | {key: ("true" if key == "autostart" else "", text) for key, text in texts.items()}
    declared = [
        DeclareLaunchArgument(key, default_value=value, description=text)
        for key, (value, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=partial(_start, nodes, stereo))])
