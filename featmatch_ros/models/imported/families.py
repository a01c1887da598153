"""Recognises the SuperPoint and LightGlue ONNX files that other projects export.

Families are told apart by the rank and type of their tensors. A name only says which of a
matcher's two like tensors belongs to the first image.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.files import read_bytes
from featmatch_ros.models.graph.late_onnx import onnx
from featmatch_ros.models.weights.checkpoint import MAX_BYTES


@dataclass(frozen=True)
class _Port:
    """An input or an output of a graph."""

    name: str
    dtype: np.dtype
    dims: tuple[int, ...]  # 0 where it is not fixed

    def __str__(self) -> str:
        return f"{self.name} {self.dtype}[{', '.join(str(n or '?') for n in self.dims)}]"


@dataclass(frozen=True)
class ImportedExtractor:
    """Another project's extractor, and the names of its input and outputs."""

    graph: onnx.ModelProto
    image: str
    channels: int
    fixed_size: tuple[int, int] | None
    keypoints: str | None  # None for a dense extractor, whose scores are a map
    scores: str
    descriptors: str


@dataclass(frozen=True)
class ImportedMatcher:
    """Another project's matcher, and the names of its inputs, first image first, and outputs."""

    graph: onnx.ModelProto
    keypoints: tuple[str, str]
    descriptors: tuple[str, str]
    descriptor_size: int
    matches: str
    scores: str


def _ports(values: Iterable[onnx.ValueInfoProto]) -> list[_Port]:
    """Sorted so that a name with a 0 comes before its twin with a 1, and else as in the file."""
    ports = []
    for value in values:
        tensor = value.type.tensor_type
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        ports.append(_Port(value.name, dtype, tuple(max(d.dim_value, 0) for d in tensor.shape.dim)))
    return sorted(ports, key=lambda port: "".join(filter(str.isdigit, port.name)))


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _open(path: Path) -> tuple[onnx.ModelProto, list[_Port], list[_Port]]:
    """The graph, its inputs and its outputs. Refuses the kinds of file that cannot run here."""
    data = read_bytes(path, MAX_BYTES)
    try:
        model = onnx.load_model_from_string(data)
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = _ports(value for value in model.graph.input if value.name not in weights)
        outputs = _ports(model.graph.output)
    except Exception as error:  # protobuf's own errors differ between its implementations
        raise InputError(f"{path} is not an ONNX file: {error}") from error
    if not inputs or not outputs:
        raise InputError(f"{path} is not an ONNX file: it has no inputs or no outputs")
    if any(tensor.external_data for tensor in model.graph.initializer):
        raise InputError(f"{path} keeps its weights in other files. Save it again as a single file")
    if fused := sorted({n.op_type for n in _nodes(model.graph) if n.domain == "com.microsoft"}):
        raise InputError(
            f"{path} uses ONNX Runtime's own operators ({', '.join(fused)}), which TensorRT cannot "
            "parse. Use the export without 'fused' in its name, such as superpoint_lightglue.onnx"
        )
    takes_images = all(len(port.dims) == 4 for port in inputs)
    gives_matches = any(p.dtype.kind == "i" and len(p.dims) == 2 for p in outputs)
    if takes_images and (gives_matches or len(inputs) > 1):
        raise InputError(
            f"{path} is a whole pipeline from images to matches (LightGlue-ONNX 2 or 3, or an "
            "end2end export), which cannot reuse a frame's features. Use the separate extractor "
            "and matcher files of LightGlue-ONNX 1, or --model superpoint"
        )
    return model, inputs, outputs


def _unknown(path: Path, role: str, inputs: list[_Port], outputs: list[_Port]) -> InputError:
    return InputError(
        f"{path} is not {role} of any known family: it takes {', '.join(map(str, inputs))} "
        f"and gives {', '.join(map(str, outputs))}"
    )


def _name_dims(model: onnx.ModelProto, name: str, dims: list[int | str]) -> None:
    """Give an input's open dimensions the names that our optimisation profiles know."""
    (value,) = (value for value in model.graph.input if value.name == name)
    for dim, ours in zip(value.type.tensor_type.shape.dim, dims, strict=True):
        if dim.dim_value <= 0:
            setattr(dim, "dim_value" if isinstance(ours, int) else "dim_param", ours)


def read_extractor(path: Path) -> ImportedExtractor:
    """Recognise an extractor that gives keypoints, or a dense one that gives maps."""
    model, inputs, outputs = _open(path)
    image = inputs[0]
    if len(image.dims) != 4 or image.dtype.kind != "f" or image.dims[1] not in (0, 1, 3):
        raise _unknown(path, "an extractor", inputs, outputs)
    keypoints = next(
        (p for p in outputs if len(p.dims) == 3 and (p.dims[2] == 2 or p.dtype.kind == "i")), None
    )
    # Of the two that remain, the descriptors have the higher rank or the more channels.
    rest = sorted(
        (p for p in outputs if p is not keypoints), key=lambda p: (len(p.dims), p.dims[1:2] != (1,))
    )
    if len(rest) != 2 or len(rest[1].dims) != (3 if keypoints else 4):
        raise _unknown(path, "an extractor", inputs, outputs)
    _name_dims(model, image.name, [1, 1, "H", "W"])
    _, channels, height, width = image.dims
    fixed = (width, height) if width and height else None
    return ImportedExtractor(
        model,
        image.name,
        channels or 1,
        fixed,
        keypoints.name if keypoints else None,
        rest[0].name,
        rest[1].name,
    )


def read_matcher(path: Path) -> ImportedMatcher:
    """Recognise a matcher that takes any number of keypoints and descriptors of two images."""
    model, inputs, outputs = _open(path)
    keypoints = [p for p in inputs if p.dims[2:] == (2,)]
    descriptors = [p for p in inputs if len(p.dims) == 3 and p not in keypoints]
    matches = [p for p in outputs if p.dtype.kind == "i" and len(p.dims) == 2]
    scores = [p for p in outputs if p.dtype.kind == "f" and len(p.dims) in (1, 2)]
    if (len(inputs), len(keypoints), len(descriptors)) != (4, 2, 2) or not matches or not scores:
        raise _unknown(path, "a matcher", inputs, outputs)
    if fixed := max(port.dims[1] for port in inputs):
        raise InputError(
            f"{path} takes exactly {fixed} keypoints, and real frames have any number. "
            "Export it again with dynamic axes"
        )
    size = descriptors[0].dims[2] or 256  # SuperPoint's, where the file leaves it open
    for side in (0, 1):
        _name_dims(model, keypoints[side].name, [1, f"N{side}", 2])
        _name_dims(model, descriptors[side].name, [1, f"N{side}", size])
    return ImportedMatcher(
        graph=model,
        keypoints=(keypoints[0].name, keypoints[1].name),
        descriptors=(descriptors[0].name, descriptors[1].name),
        descriptor_size=size,
        matches=matches[0].name,
        scores=scores[0].name,
    )
