"""The names of one camera's inputs, with remapping applied."""

from typing import NamedTuple

from rclpy.node import Node

from featmatch_ros.ros.node_settings import MatcherSettings


class Topics(NamedTuple):
    """The inputs' names are absolute."""

    prefix: str  # of the outputs
    images: list[str]  # left, and right for stereo on two topics
    infos: list[str]  # left, and right for any stereo
    depth: str
    compressed_depth: str  # the same as `depth` if that is remapped to one
    depth_info: str  # empty where the one beside the depth is the left image's
    mask: str
    imu: str
    tf_static: str

    def by_name(self) -> dict[str, str]:
        """Those that a player publishes, by their usual names."""
        images = zip(("image", "right/image"), self.images, strict=False)
        infos = zip(("camera_info", "right/camera_info"), self.infos, strict=False)
        return {
            **dict(images),
            **dict(infos),
            "depth": self.depth,
            "imu": self.imu,
            "tf_static": self.tf_static,
        }


def _info_beside(image_topic: str) -> str:
    return f"{image_topic.rpartition('/')[0]}/camera_info"


def topics_of(node: Node, camera: str, settings: MatcherSettings) -> Topics:
    """As with image_transport, remapping `image` also moves its `compressed` and its `camera_info`."""
    resolve = node.resolve_topic_name
    prefix = f"{camera}/" if camera else ""
    sides = [prefix, f"{prefix}right/"] if settings.stereo or settings.side_by_side else [prefix]
    images = []
    infos = []
    for side in sides:
        base = resolve(f"{side}image").removesuffix("/compressed")
        info = resolve(f"{side}camera_info")
        if info == resolve(f"{side}camera_info", only_expand=True):  # it is not remapped
            info = _info_beside(base)
        images.append(resolve(f"{base}/compressed") if settings.transport == "compressed" else base)
        infos.append(info)
    if settings.side_by_side:
        images.pop()
    depth = resolve(f"{prefix}depth")
    raw_depth = depth.removesuffix("/compressedDepth")
    depth_info = "" if _info_beside(raw_depth) in infos else _info_beside(raw_depth)
    mask = resolve(f"{prefix}mask")
    return Topics(
        prefix,
        images,
        infos,
        depth,
        f"{raw_depth}/compressedDepth",
        depth_info,
        mask,
        resolve("imu"),
        resolve("/tf_static"),
    )
