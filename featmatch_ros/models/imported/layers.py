"""Finds the learnt layers in another project's graph, and names them as a checkpoint would.

Exporters rename weights as they please, so layers are known by their shapes and their order. That makes a
guess only: `runtime/lifting.py` compares it with the file itself.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.files import sha256
from featmatch_ros.models.extractors.superpoint import CELL, ENCODER
from featmatch_ros.models.graph.builder import Weights
from featmatch_ros.models.graph.late_onnx import onnx
from featmatch_ros.models.lightglue.weights import WIDTH

MLP = "ffn.0", "ffn.1", "ffn.3"
LIGHTGLUE_LAYER = [
    *(f"self_attn.{{}}.{part}" for part in ("Wqkv", "out_proj", *MLP)),
    *(f"cross_attn.{{}}.{part}" for part in ("to_qk", "to_v", "to_out", *MLP)),
]


class Layer(NamedTuple):
    """A convolution, a linear layer or a normalisation's gain, with its weight as PyTorch stores it."""

    weight: np.ndarray
    bias: np.ndarray | None
    follows: int  # the index of the last layer that its input has passed through; -1 for none


def _constants(graph: onnx.GraphProto) -> Weights:
    """The floating-point tensors that do not depend on the inputs, as far as exporters pass weights on."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    stored |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    floats = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
    constants = {
        name: onnx.numpy_helper.to_array(tensor).astype(np.float32, copy=False)
        for name, tensor in stored.items()
        if tensor.data_type in floats
    }
    for node in graph.node:
        if node.op_type in ("Identity", "Cast", "Transpose") and node.input[0] in constants:
            source = constants[node.input[0]]
            constants[node.output[0]] = source.T if node.op_type == "Transpose" else source
    return constants


def _weight(node: onnx.NodeProto, operands: list[np.ndarray]) -> np.ndarray | None:
    """The weight that a node applies, given its constant operands; None if it is no learnt layer."""
    if not operands:
        return None
    weight = operands[0]
    is_transposed = any(each.name == "transB" and each.i for each in node.attribute)
    if node.op_type in ("MatMul", "Gemm") and weight.ndim == 2:
        return weight if is_transposed else weight.T
    is_gain = node.op_type in ("LayerNormalization", "Mul") and weight.shape == (2 * WIDTH,)
    return weight if is_gain or node.op_type == "Conv" else None


def learnt_layers(graph: onnx.GraphProto) -> list[Layer]:
    """In the order of their first use. A layer that serves both images is listed once."""
    constants = _constants(graph)
    addends = {
        name: constants[other]
        for node in graph.node
        if node.op_type == "Add"
        for name, other in (node.input, node.input[::-1])
        if other in constants
    }
    layers: list[Layer] = []
    indices: dict[str, int] = {}  # by the weight's digest
    last_layer: defaultdict[str, int] = defaultdict(lambda: -1)  # by tensor
    for node in graph.node:
        follows = max((last_layer[name] for name in node.input), default=-1)
        operands = [constants[name] for name in node.input if name in constants]
        if (weight := _weight(node, operands)) is not None:
            index = indices.setdefault(sha256(operands[0].tobytes()), len(layers))
            if index == len(layers):
                bias = operands[1] if len(operands) > 1 else addends.get(node.output[0])
                layers.append(Layer(weight, bias, follows))
            follows = index
        last_layer.update(dict.fromkeys(node.output, follows))
    return layers


def score_threshold(graph: onnx.GraphProto) -> float:
    """The highest number between 0 and 1 that it requires something to exceed; 0 if there is none."""
    constants = _constants(graph)
    bounds = [constants.get(n.input[1]) for n in graph.node if n.op_type in ("Greater", "GreaterOrEqual")]
    scalars = [float(f"{bound.item():.6g}") for bound in bounds if bound is not None and bound.size == 1]
    return max((bound for bound in scalars if 0 < bound < 1), default=0.0)


def _tensors(named: dict[str, Layer]) -> Iterator[tuple[str, np.ndarray]]:
    for name, (weight, bias, _) in named.items():
        yield f"{name}.weight", np.ascontiguousarray(weight)
        if bias is not None:
            yield f"{name}.bias", bias.ravel()


def superpoint_checkpoint(graph: onnx.GraphProto) -> Weights:
    """The encoder's layers come in order. The heads' are known by their ends."""
    layers = learnt_layers(graph)
    ends = [layer for layer in layers if layer.follows >= len(ENCODER)]
    if (len(layers), len(ends)) != (len(ENCODER) + 4, 2):
        raise InputError(f"its {len(layers)} learnt layers are not SuperPoint's")
    named = dict(zip(ENCODER, layers, strict=False))
    for end in ends:
        head = "convP" if len(end.weight) == CELL * CELL + 1 else "convD"
        named |= {f"{head}a": layers[end.follows], f"{head}b": end}
    return dict(_tensors(named))


def lightglue_checkpoint(graph: onnx.GraphProto) -> Weights:
    """An export has the heads of its last layer alone. They fill the others' places, so it must run whole."""
    layers = learnt_layers(graph)
    encodings = [layer for layer in layers if layer.weight.shape[1:] == (2,)]
    matchabilities = [layer for layer in layers if len(layer.weight) == 1]
    chain = [layer for layer in layers if layer.weight.shape[1:] != (2,) and len(layer.weight) != 1]
    depth, has_input_layer = divmod(len(chain) - 1, len(LIGHTGLUE_LAYER))
    if len(encodings) != 1 or len(matchabilities) != 1 or depth < 1 or has_input_layer > 1:
        raise InputError(f"its {len(layers)} learnt layers are not LightGlue's")
    names = ["input_proj"] * has_input_layer + [
        name.format(i) for i in range(depth) for name in LIGHTGLUE_LAYER
    ]
    named = dict(zip(names, chain, strict=False)) | {"posenc.Wr": encodings[0]}
    for i in range(depth):
        named |= {f"log_assignment.{i}.final_proj": chain[-1]}
        named |= {f"log_assignment.{i}.matchability": matchabilities[0]}
    named |= {f"token_confidence.{i}.token": matchabilities[0] for i in range(depth - 1)}
    return dict(_tensors(named))
