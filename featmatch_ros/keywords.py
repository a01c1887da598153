"""The fields of `Settings` as typed keywords, which an editor can offer. A test holds the two together."""

from os import PathLike
from typing import TypedDict

PathName = str | PathLike[str]


class Keywords(TypedDict, total=False):
    """What `Matcher`, `Tracker` and their `configure` take. None leaves an option as it is."""

    model: str | None
    backend: str | None
    preset: str | None
    max_keypoints: int | None
    max_side: int | None
    layers: int | None
    early_exit: bool | None
    keypoint_threshold: float | None
    match_threshold: float | None
    refine_matches: bool | None
    reference: str | None
    mask: PathName | None
    weights: PathName | None
    extractor_weights: PathName | None
    matcher_weights: PathName | None
    extractor_onnx: PathName | None
    matcher_onnx: PathName | None
    device: int | None
    image_width: int | None
    image_height: int | None
    max_tracks: int | None
    outlier_threshold: float | None
    epipolar_threshold: float | None
    bit_depth: int | None
    matcher_kernels: bool | None
