"""The names of one camera's inputs, with remapping applied."""

from typing import NamedTuple

from rclpy.node import Node

from featmatch_ros.ros.node_settings import MatcherSettings


class Topics(NamedTuple):
    """The inputs' names are absolute."""

    prefix: str  # of the outputs
    images: list[str]  # left, and right for stereo
    infos: list[str]
    depth: str


def topics_of(node: Node, camera: str, settings: MatcherSettings) -> Topics:
    """As with image_transport, remapping `image` also moves its `compressed` and its `camera_info`."""
    resolve = node.resolve_topic_name
    prefix = f"{camera}/" if camera else ""
    sides = [prefix, f"{prefix}right/"] if settings.stereo else [prefix]
    images = []
    infos = []
    for side in sides:
        base = resolve(f"{side}image").removesuffix("/compressed")
        info = resolve(f"{side}camera_info")
        if info == resolve(f"{side}camera_info", only_expand=True):  # it is not remapped
            info = f"{base.rpartition('/')[0]}/camera_info"
        images.append(resolve(f"{base}/compressed") if settings.transport == "compressed" else base)
        infos.append(info)
    return Topics(prefix, images, infos, resolve(f"{prefix}depth"))
