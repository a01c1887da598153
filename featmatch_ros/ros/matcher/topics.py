"""The names of one camera's inputs, with remapping applied."""

from typing import Any, NamedTuple

from featmatch_ros.ros.node_settings import MatcherSettings


class Topics(NamedTuple):
    prefix: str  # of the outputs
    images: list[str]  # left, and right for stereo
    infos: list[str]
    depth: str


def topics_of(node: Any, camera: str, settings: MatcherSettings) -> Topics:
    """As with image_transport, remapping `image` also moves its `compressed` and its `camera_info`."""
    prefix, resolve = f"{camera}/" if camera else "", node.resolve_topic_name
    images, infos = [], []
    for side in (prefix, f"{prefix}right/")[: 1 + settings.stereo]:
        base, info = resolve(f"{side}image").removesuffix("/compressed"), resolve(f"{side}camera_info")
        if info == resolve(f"{side}camera_info", only_expand=True):
            info = f"{base.rpartition('/')[0]}/camera_info"
        images.append(resolve(f"{base}/compressed") if settings.transport == "compressed" else base)
        infos.append(info)
    return Topics(prefix, images, infos, resolve(f"{prefix}depth"))
