"""Which of a file's cameras took which images, by the topics and the names that the file gives them."""

import re
from collections.abc import Collection, Sequence

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Camera, left_from_right
from featmatch_ros.io import topic_names
from featmatch_ros.io.calibration.checks import IF_RIGHT

IMAGE_KIND = re.compile(r"/image(_(raw|rect|rectified|color|mono|gray))*$")  # says nothing of the camera
NUMBERED = re.compile(r"/?cam\d+/image_raw")  # as Kalibr's bag creator names topics, in the chain's order


def _plain(topic: str) -> str:
    return "/" + topic_names.TRANSPORT.sub("", topic).strip("/")


def _words(name: str) -> set[str]:
    """A number belongs to the word before it, so cam_1 is cam1, and image_02 is image2."""
    found = re.findall(r"([a-z]+)(?:_?0*(\d+))?", IMAGE_KIND.sub("", _plain(name)).lower())
    return {word + number for word, number in found}


def _best(name: str, labels: Sequence[str]) -> int | None:
    """The index of the label that is the name, else of the only one that shares most words with it."""
    common = set.intersection(*map(_words, labels))
    merits = [(_plain(label) == _plain(name), len(_words(label) - common & _words(name))) for label in labels]
    best = max(merits)
    return merits.index(best) if any(best) and merits.count(best) == 1 else None


def _sides(cameras: Sequence[Camera]) -> list[str]:
    """What the two cameras of a pair may be called, if the second is the right one."""
    try:
        is_pair = len(cameras) == 2 and left_from_right(*cameras)[0, 3] > 0
    except InputError:
        is_pair = False
    sides = zip(*(pair for pair in topic_names.STEREO_NAMES if pair[0] != "cam0"), strict=True)
    return ["/".join(side) for side in sides] if is_pair else [""]


def _matched(cameras: Sequence[Camera], names: Sequence[str]) -> list[Camera]:
    """A camera for each name, by the first kind of label that tells them all apart. Else none."""
    topics, keys = [each.labels.topic for each in cameras], [each.labels.name for each in cameras]
    for labels in (topics, keys, _sides(cameras)):
        indices = [_best(name, labels) for name in names[: len(cameras)]]
        found = [cameras[index] for index in indices if index is not None]
        if len(set(indices)) == len(indices) == len(found):
            return found
    return []


def with_topics(cameras: Sequence[Camera], topics: Sequence[str]) -> list[Camera]:
    """The cameras that name exactly these topics, in their order; none unless each has its own."""
    by_topic = {_plain(camera.labels.topic): camera for camera in cameras}
    wanted = list(dict.fromkeys(map(_plain, topics)))
    is_complete = (
        len(by_topic) == len(cameras) and len(wanted) == len(topics) and by_topic.keys() >= {*wanted}
    )
    return [by_topic[topic] for topic in wanted] if is_complete else []


def _listing(cameras: Sequence[Camera]) -> str:
    return ", ".join(f"{each.labels.name} is {each.labels.topic or 'unnamed'}" for each in cameras)


def assigned(cameras: Sequence[Camera], names: Sequence[str], present: Collection[str] = ()) -> list[Camera]:
    """The cameras of the images with these names, as far as they go. Where no label tells, the first ones.

    A name is a topic, or a folder's own. `present` are all the image topics that there are, if that is known.
    """
    matched = _matched(cameras, names) if len(cameras) > 1 else []
    found = matched or list(cameras[: len(names)])
    if any(camera.labels.is_checked for camera in cameras):
        return found
    remedy = f"Make each rostopic that of its images. {IF_RIGHT}"
    topics = [camera.labels.topic for camera in cameras]
    is_choice = len(cameras) > max(2, len(names))
    if is_choice and not matched and any(topic and not NUMBERED.fullmatch(topic) for topic in topics):
        raise InputError(f"it does not say which camera took {names[0]}: {_listing(cameras)}. {remedy}")
    for camera, name in zip(found, names, strict=False):
        own = _plain(camera.labels.topic)
        if own in map(_plain, present) and topic_names.namespace(own) != topic_names.namespace(_plain(name)):
            raise InputError(f"it is for another camera than {name}: {_listing(cameras)}. {remedy}")
    return found
