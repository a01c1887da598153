"""What drivers' topic names tell about which topics belong together."""

import re
from collections.abc import Collection
from itertools import takewhile

STEREO_NAMES = (
    ("left", "right"),
    ("cam0", "cam1"),
    ("infra1", "infra2"),
    ("fisheye1", "fisheye2"),
    ("Infrared_1", "Infrared_2"),
    ("Fisheye_1", "Fisheye_2"),
)
NOT_DEPTH = {  # what depth cameras publish beside depth, in the same encodings
    "disparity": "disparity disparities disp",
    "inverse depth": "inverse inv invdepth idepth",
    "confidence": "confidence conf uncertainty",
    "brightness": "ir infra infrared amplitude intensity thermal",
}
TRANSPORT = re.compile(r"/(compressed|compressedDepth|h264|h265)$")


def find(name: str, topics: Collection[str]) -> str | None:
    """The topic that a user means, with or without its slashes."""
    return next((topic for topic in topics if topic.strip("/") == name.strip("/")), None)


def namespace(image_topic: str) -> str:
    """Where an image topic's camera_info lies."""
    return TRANSPORT.sub("", image_topic).rpartition("/")[0]


def right_of(name: str) -> list[str]:
    """What the right camera's topic or frame may be called, given the left one's."""
    return [name.replace(left, right) for left, right in STEREO_NAMES if left in name]


def stereo_pairs(topics: Collection[str]) -> dict[str, str]:
    """Each left camera's topic, with its right camera's."""
    return {left: right for left in topics for right in right_of(left) if right in topics}


def is_depth(topic: str) -> bool:
    """Whether the name suggests depth, or what comes with it. Its messages have the last word."""
    return "depth" in topic.lower() or "disparity" in topic.lower()


def instead_of_depth(topic: str) -> str:
    """What the name says that images of a depth's type hold instead, or "". Its last such part decides."""
    for part in reversed(TRANSPORT.sub("", topic).lower().split("/")):
        words = re.findall("[a-z]+", re.sub(r"_from_.*|.*_to_(?=depth)", "", part))
        kinds = [kind for kind, names in NOT_DEPTH.items() if not set(words).isdisjoint(names.split())]
        if "depth" in part and kinds in ([], ["brightness"]):  # as in aligned_depth_to_infra1
            return ""
        if kinds:
            return kinds[0]
    return ""


def is_registered_depth(topic: str) -> bool:
    """Whether the name says that a driver has moved the depth into another camera."""
    return bool(re.search(r"(?<!un)(aligned|registered)|depth_to_", topic))


def closeness(topic: str, other: str) -> int:
    """How many leading parts two names share. One device's topics share the most."""
    parts = zip(topic.strip("/").split("/"), other.strip("/").split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], parts)))
