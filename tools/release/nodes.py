"""The promises to ROS users: parameters, launch arguments, topics and services."""

import runpy
import sys
from dataclasses import fields
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_directory
from rcl_interfaces.srv import ListParameters
from rclpy.serialization import serialize_message
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from featmatch_ros import msg
from featmatch_ros.ros import launching
from featmatch_ros.ros.node_settings import MatcherSettings, OdometrySettings
from tools.probe import Probe
from tools.release.compare import Description
from tools.release.library import describe_call, describe_option
from tools.release.sample import CHECKOUT, FRAMES, OPTIONS

MANAGED_NODES = "matcher", "odometry", "rig/matcher"
# What rclpy gives every node differs between the releases of ROS.
ROS_OWN = "rcl_interfaces/", "type_description_interfaces/", "qos_overrides.", "start_type_description"
BAG_TOPICS = {"features": msg.Features, "matches": msg.Matches, "tracks": msg.Tracks}


def describe_launching() -> Description:
    """Both nodes' parameters, each launch file's arguments, and the function behind those files."""
    found: Description = {"ros.launching.describe": describe_call(launching.describe)}
    for node, settings in (("matcher", MatcherSettings), ("odometry", OdometrySettings)):
        found[node] = {spec.name: describe_option(spec) for spec in fields(settings)}
    for path in sorted(CHECKOUT.glob("launch/*.launch.py")):
        arguments = runpy.run_path(str(path))["generate_launch_description"]().get_launch_arguments()
        found[path.name] = {"required": [each.name for each in arguments if each.default_value is None]}
        for argument in arguments:
            default = "".join(part.describe() for part in argument.default_value or ()).strip("'")
            default = default.replace(get_package_share_directory("featmatch_ros"), "SHARE")
            found[path.name][argument.name] = {"default": default} if default else {}
    return found


def start_nodes(probe: Probe, params_file: Path) -> None:
    """Between them, these two launches have every topic."""
    probe.launch(
        "matcher.launch.py",
        namespace=f"{probe.namespace}/rig",
        cameras="front",
        transport="compressed",
        vins="mono",
        max_places=10,
        **OPTIONS,
    )
    probe.launch("odometry.launch.py", params_file=params_file, vins="fusion", lossless=True, **OPTIONS)
    for node in MANAGED_NODES:
        probe.until(lambda node=node: probe.state(node) == "active")  # type: ignore[misc]


def start_player(probe: Probe, recording: Path) -> None:
    """`featmatch play`, slowly and for ever."""
    play = "play", str(recording), "--stereo", "--loop", "--rate", "0.2"
    probe.spawn(
        sys.executable, "-m", "featmatch_ros.cli", *play, "--ros-args", "-r", f"__ns:={probe.namespace}"
    )


def describe_graph(probe: Probe) -> Description:
    """The topics and services of the nodes in the probe's namespace, as far as they are discovered."""
    found = {}
    for name, namespace in probe.node.get_node_names_and_namespaces():
        node = f"{namespace}/{name}".removeprefix(f"{probe.namespace}/")
        if node in (*MANAGED_NODES, "featmatch_play"):
            found[node] = _describe_node(probe, name, namespace)
    return found


def _describe_node(probe: Probe, name: str, namespace: str) -> Description:
    graph = probe.node
    found: Description = {"publishes": {}, "subscribes": {}, "serves": {}}
    endpoints_of = {
        "publishes": graph.get_publishers_info_by_topic,
        "subscribes": graph.get_subscriptions_info_by_topic,
    }
    for topic, _ in graph.get_topic_names_and_types():
        for role, endpoints in endpoints_of.items():
            for end in endpoints(topic):
                own = (end.node_name, end.node_namespace) == (name, namespace)
                if own and not end.topic_type.startswith(ROS_OWN):
                    # A topic may gain a second subscription with another durability.
                    offered = found[role].setdefault(topic.replace(probe.namespace, "~"), {})
                    offered[_describe_endpoint(end)] = {}
    for service, (kind, *_) in graph.get_service_names_and_types_by_node(name, namespace):
        if not kind.startswith(ROS_OWN):
            found["serves"][service.replace(probe.namespace, "~")] = kind
    return found


def _describe_endpoint(end: Any) -> str:
    return f"{end.topic_type}, {end.qos_profile.reliability.name.lower()}"


def describe_declared_parameters(probe: Probe) -> Description:
    """The parameters that the running nodes list."""
    found: Description = {}
    for node in ("matcher", "odometry"):
        names = probe.call(ListParameters, f"{node}/list_parameters").result.names
        found[node] = {name: {} for name in names if not name.startswith(ROS_OWN)}
    return found


def record_bag(probe: Probe, recording: Path, path: Path) -> None:
    """Play the recording into the running matcher, and keep what it publishes, with the definitions."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    received = {topic: probe.listen(kind, topic) for topic, kind in BAG_TOPICS.items()}
    start_player(probe, recording)
    probe.until(lambda: all(len(messages) >= FRAMES for messages in received.values()))
    with Writer(path, version=8) as writer:
        for topic, kind in BAG_TOPICS.items():
            name = f"featmatch_ros/msg/{kind.__name__}"
            store.register(get_types_from_msg((CHECKOUT / f"msg/{kind.__name__}.msg").read_text(), name))
            connection = writer.add_connection(f"/{topic}", name, typestore=store)
            for message in received[topic][:FRAMES]:
                stamp = message.header.stamp
                writer.write(connection, stamp.sec * 10**9 + stamp.nanosec, serialize_message(message))
