"""Every option, once. Keywords, flags, ROS parameters and the docs' table all come from here."""

import difflib
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, TypeVar

from featmatch_ros.errors import InputError

MAX_IMAGE_SIDE = 16384
MAX_IMAGE_PIXELS = 1 << 26  # 8K video is half of this
MAX_KEYPOINTS = 4096
MAX_QUEUE = 1000

PRESETS = {
    "quality": {"max_keypoints": 1024, "max_side": 1280, "layers": 0},
    "fast": {"max_keypoints": 256, "max_side": 320, "layers": 1},
}
PRESET_TEXT = "Sets max_keypoints, max_side and layers. auto: quality on a GPU, fast on a CPU."

S = TypeVar("S", bound="Options")


def option(
    default: Any,
    text: str,
    *,
    between: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
    live: bool = False,
    tracking: bool = False,
) -> Any:
    """A field with its description and limits. A `live` one may change between frames."""
    metadata = {"text": text, "between": between, "choices": choices, "live": live}
    return field(default=default, metadata={**metadata, "tracking": tracking})


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a misspelt name."""
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0)
    return f"unknown {kind} '{name}'; the nearest is '{nearest[0]}'"


def checked(spec: Field[Any], value: Any) -> Any:
    """`value` as the field's own type, or an error that gives the allowed values."""
    kind: Any = type(spec.default)
    if kind is str and isinstance(value, os.PathLike):
        value = os.fspath(value)
    accepted: Any = {float: numbers.Real, int: numbers.Integral, tuple: (list, tuple)}.get(kind, kind)
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise InputError(f"{spec.name} must be of type {kind.__name__}, not {value!r}")
    value = kind(value)
    between, choices = spec.metadata["between"], spec.metadata["choices"]
    if between and not between[0] <= value <= between[1]:
        raise InputError(f"{spec.name} must be between {between[0]} and {between[1]}, not {value}")
    if choices and value not in choices:
        raise InputError(f"{spec.name} must be one of {', '.join(choices)}, not '{value}'")
    return value


@dataclass(frozen=True)
class Options:
    """A set of `option` fields that are checked on creation."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            object.__setattr__(self, spec.name, checked(spec, getattr(self, spec.name)))

    def updated(self: S, changes: Mapping[str, Any]) -> S:
        """A copy with `changes`. A value of None changes nothing."""
        names = [spec.name for spec in fields(self)]
        for name in changes.keys() - names:
            raise InputError(unknown_name("option", name, names))
        return replace(self, **{k: v for k, v in changes.items() if v is not None})


def option_specs(kind: type[Options]) -> dict[str, Field[Any]]:
    """A class's options, by name."""
    return {spec.name: spec for spec in fields(kind)}


@dataclass(frozen=True)
class Settings(Options):
    """The options of `Matcher` and `Tracker`."""

    model: str = option(
        "auto",
        "The networks. auto: superpoint if its official weights are installed, else builtin.",
        choices=("auto", "superpoint", "aliked", "builtin"),
    )
    backend: str = option(
        "auto",
        "What runs them. auto: tensorrt if it is installed and has a GPU, else cpu.",
        choices=("auto", "tensorrt", "cpu"),
    )
    preset: str = option("quality", PRESET_TEXT, choices=("auto", *PRESETS))
    max_keypoints: int = option(0, "Keypoints per image. 0: the preset's.", between=(0, MAX_KEYPOINTS))
    max_side: int = option(
        0,
        "Longer images are shrunk to this, and very wide or tall ones less. 0: the preset's.",
        between=(0, 4096),
    )
    layers: int = option(0, "The most matcher layers to run. 0: the preset's.", between=(0, 32))
    early_exit: bool = option(True, "Stop the matcher once 95% of the keypoints are confident.")
    keypoint_threshold: float = option(
        -1.0, "Lowest keypoint score. Negative: the model's own.", between=(-1.0, 1.0), live=True
    )
    match_threshold: float = option(0.1, "Lowest match score.", between=(0.0, 1.0), live=True)
    refine_matches: bool = option(
        True, "Align each match's second point on the full-size images. Keypoints and tracks stay.", live=True
    )
    reference: str = option(
        "previous",
        "The image that each frame's matches refer to.",
        choices=("previous", "keyframe"),
        live=True,
        tracking=True,
    )
    mask: str = option("", "An image of the camera's size. No keypoints where it is black.")
    weights: str = option("", "A folder with the official checkpoints. Also FEATMATCH_WEIGHTS.")
    extractor_weights: str = option("", "Your own extractor checkpoint (.pth or .safetensors).")
    matcher_weights: str = option("", "Your own LightGlue checkpoint (.pth or .safetensors).")
    extractor_onnx: str = option("", "An extractor that another project exported to ONNX.")
    matcher_onnx: str = option("", "A matcher that another project exported to ONNX.")
    device: int = option(0, "Which GPU to use.", between=(0, 63))
    image_width: int = option(
        0, "With image_height, a size to warm up before any frame.", between=(0, MAX_IMAGE_SIDE)
    )
    image_height: int = option(0, "See image_width.", between=(0, MAX_IMAGE_SIDE))
    max_tracks: int = option(200, "Tracks per frame.", between=(1, MAX_KEYPOINTS), live=True, tracking=True)
    outlier_threshold: float = option(
        1.0,
        "Pixels by which a track may miss the camera's motion between two frames.",
        between=(0.1, 100.0),
        live=True,
        tracking=True,
    )
    epipolar_threshold: float = option(
        1.5,
        "Pixels by which a stereo match may miss its epipolar line.",
        between=(0.1, 1000.0),
        live=True,
        tracking=True,
    )
    bit_depth: int = option(
        0, "The bits that a 16-bit image uses. 0: judged from the images.", between=(0, 16)
    )
    matcher_kernels: bool = option(
        True,
        "Run LightGlue in our own CUDA kernels where the GPU allows. Else TensorRT runs it, more slowly.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.max_side < 64:
            raise InputError(f"max_side must be 0 or at least 64, not {self.max_side}")
        if 0 < self.bit_depth < 8:
            raise InputError(f"bit_depth must be 0 or at least 8, not {self.bit_depth}")
        if bool(self.image_width) != bool(self.image_height):
            raise InputError("give both image_width and image_height, or neither")
        check_image_size(self.image_width, self.image_height)

    def with_preset(self, on_gpu: bool) -> "Settings":
        """A copy in which the preset has filled in what was left to it."""
        preset = self.preset
        if preset == "auto":
            preset = "quality" if on_gpu else "fast"
        filled = {name: getattr(self, name) or value for name, value in PRESETS[preset].items()}
        return self.updated({**filled, "preset": preset})


def check_image_size(width: int, height: int) -> None:
    """Refuse an image that is over the limits."""
    if max(width, height) > MAX_IMAGE_SIDE or width * height > MAX_IMAGE_PIXELS:
        raise InputError(
            f"a {width}x{height} image is over the limit of {MAX_IMAGE_SIDE} pixels a side "
            f"and {MAX_IMAGE_PIXELS} in all"
        )
