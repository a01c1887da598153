"""The library's promises: names, signatures, fields, defining modules, pickles and stored files."""

import inspect
import pickle
from collections.abc import Callable
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

import featmatch_ros
from featmatch_ros import InputError, Matcher, Odometry, Places, Settings, Tracker, read_calibration
from featmatch_ros.cli.main import main
from tools.release import sample
from tools.release.compare import Description

PROTOCOLS = ("__len__", "__enter__", "__exit__")
PLAIN = bool, int, float, str, tuple, type(None)


def describe_call(function: Callable[..., Any]) -> Description:
    """How it may be called. `**options` stands for the keywords that it takes today."""
    positional, required = [], []
    keywords: Description = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self" or parameter.kind is parameter.VAR_POSITIONAL:
            continue
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords |= {option: {} for option in _options(function) if option not in keywords}
            continue
        if parameter.kind is not parameter.KEYWORD_ONLY:
            positional.append(name)
        if parameter.default is parameter.empty:
            required.append(name)
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            plain = isinstance(parameter.default, PLAIN)
            keywords[name] = {"default": repr(parameter.default)} if plain else {}
    return {"positional": positional, "keywords": keywords, "required": required}


def _options(function: Callable[..., Any]) -> list[str]:
    if inspect.isclass(function):
        return ["share", *(spec.name for spec in fields(Settings))]
    return [spec.name for spec in fields(Settings) if spec.metadata["live"]]


def describe_class(kind: type) -> Description:
    """Its constructor, methods, properties and fields; or for an error, what catches it."""
    if issubclass(kind, BaseException):
        return {"module": kind.__module__, "bases": {base.__name__: {} for base in kind.__mro__}}
    members: Description = {spec.name: "attribute" for spec in fields(kind)} if is_dataclass(kind) else {}
    for name, member in inspect.getmembers(kind):
        if name in PROTOCOLS:
            members[name] = "protocol"
        elif not name.startswith("_"):
            members[name] = describe_call(member) if callable(member) else "attribute"
    return {"module": kind.__module__, "call": describe_call(kind), "members": members}


def describe_option(spec: Field[Any]) -> Description:
    """Its default, the values that it allows, and whether it may change between frames."""
    found: Description = {"default": repr(spec.default)}
    found["choices"] = {choice: {} for choice in spec.metadata["choices"]}
    found["lowest"], found["highest"] = spec.metadata["between"] or (0, 0)
    if spec.metadata["live"]:
        found["live"] = True
    return found


def describe_library() -> Description:
    """Everything in `featmatch_ros.__all__`, the options, and the program's entry point."""
    names = {}
    for name in featmatch_ros.__all__:
        public = getattr(featmatch_ros, name)
        if inspect.isclass(public):
            names[name] = describe_class(public)
        else:
            names[name] = {"module": public.__module__, "call": describe_call(public)}
    options = {spec.name: describe_option(spec) for spec in fields(Settings)}
    return {"names": names, "options": options, "cli.main:main": describe_call(main)}


def make_results(recording: Path) -> dict[str, Any]:
    """A tracker that has run on the sample recording, and an object of each kind that users keep."""
    cameras = read_calibration(recording / "calib.txt")
    odometry = Odometry()
    options: dict[str, Any] = sample.OPTIONS
    with Tracker(cameras[0], cameras[1], **options) as tracker:
        for frame in range(sample.FRAMES):
            left, right = sample.stereo_pair(frame)
            tracks = tracker.update(left, 1 + frame / 10, right=right)
            pose = odometry.update(tracks)
    assert tracks.matches is not None
    made = tracker, cameras[1], tracker.settings, tracks, tracks.right, tracks.matches, pose
    return {type(each).__name__: each for each in (*made, tracks.matches.features1, InputError("bad"))}


def write_stored(folder: Path) -> None:
    """The sample's first image as saved features, and as two places: by text, and by number."""
    options: dict[str, Any] = sample.OPTIONS
    with Matcher(**options) as matcher:
        features = matcher.extract(sample.stereo_pair(0)[0])
        features.save(folder / "features.npz")
        places = Places(matcher)
        for name in sample.PLACE_NAMES:
            places.add(name, features)
        places.save(folder / "places.npz")


def describe_results(results: dict[str, Any]) -> Description:
    """The attributes that these objects really have, with the types and widths of their arrays."""
    found: Description = {}
    for kind, result in results.items():
        found[kind] = {}
        for name in dir(result):
            value = getattr(result, name, None)
            if isinstance(value, np.ndarray) and not name.startswith("_"):
                found[kind][name] = f"{value.dtype} {('N', *value.shape[1:])}"
            elif not name.startswith("_") and not callable(value) and not isinstance(result, Exception):
                found[kind][name] = "attribute"
    return found


class PortablePickler(pickle.Pickler):
    """Stores arrays as lists, since NumPy 1 cannot load the pickles of NumPy 2."""

    def reducer_override(self, value: Any) -> Any:
        """Pickle's hook for one object."""
        if isinstance(value, np.ndarray | np.generic):
            return np.array, (value.tolist(), value.dtype.str)
        return NotImplemented
