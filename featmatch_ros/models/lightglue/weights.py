"""LightGlue checkpoints in their several layouts -> one set of named layers."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.models.graph.builder import Weights
from featmatch_ros.models.weights.checkpoint import Shapes, layer_shapes, require

WIDTH = 256
HEADS = 4
HEAD = WIDTH // HEADS

# The authors' two layouts and Hugging Face's, as (pattern, our name).
RENAMES = [
    (r"^transformers\.(\d+)\.(self|cross)_attn", r"\2_attn.\1"),
    (r"^transformer_layers\.(\d+)\.(self|cross)_attention\.([qkv])_proj", r"\2_attn.\1.to_\3"),
    (r"^transformer_layers\.(\d+)\.(self|cross)_attention\.o_proj", r"\2_attn.\1.to_out"),
    (r"^transformer_layers\.(\d+)\.(self|cross)_mlp\.fc1", r"\2_attn.\1.ffn.0"),
    (r"^transformer_layers\.(\d+)\.(self|cross)_mlp\.layer_norm", r"\2_attn.\1.ffn.1"),
    (r"^transformer_layers\.(\d+)\.(self|cross)_mlp\.fc2", r"\2_attn.\1.ffn.3"),
    (r"^match_assignment_layers", "log_assignment"),
    (r"^positional_encoder\.projector", "posenc.Wr"),
    (r"_projection\.", "_proj."),
    (r"\.out_proj\.", ".to_out."),
    (r"\.token\.0\.", ".token."),
]
UNUSED = re.compile(r"keypoint_detector\..*|confidence_thresholds|log_assignment\.\d+\.r")


class Linear(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True)
class Block:
    """One attention block. The attention's output projection is folded into `expand`."""

    query: Linear
    key: Linear
    value: Linear
    expand: Linear
    norm: Linear
    contract: Linear


@dataclass(frozen=True)
class Layer:
    own: Block
    cross: Block
    projection: Linear
    matchability: Linear
    confidence: Linear | None  # the last layer has none


@dataclass(frozen=True)
class LightGlueWeights:
    frequencies: np.ndarray
    input: Linear | None
    layers: list[Layer]

    @property
    def descriptor_size(self) -> int:
        return self.input.weight.shape[1] if self.input else WIDTH


def _renamed(weights: Weights) -> Weights:
    found: Weights = {}
    for name, tensor in weights.items():
        for pattern, replacement in RENAMES:
            name = re.sub(pattern, replacement, name)
        if ".Wqkv." in name and tensor.shape[:1] == (3 * WIDTH,):
            found |= {name.replace("Wqkv", f"to_{x}"): tensor[n::3] for n, x in enumerate("qkv")}
        elif ".to_qk." in name:
            found |= {name.replace("to_qk", f"to_{x}"): tensor for x in "qk"}
        elif not UNUSED.fullmatch(name):
            found[name] = tensor
    return found


def _shapes(w: Weights, depth: int) -> Shapes:
    shapes: dict[str, tuple[int, ...]] = {"posenc.Wr.weight": (HEAD // 2, 2)}
    if "input_proj.weight" in w:
        shapes |= layer_shapes("input_proj", WIDTH, *w["input_proj.weight"].shape[-1:])
    # The built-in model is stored with its output projections already folded.
    folded = not any(".to_out." in name for name in w)
    for i in range(depth):
        for block in (f"self_attn.{i}", f"cross_attn.{i}"):
            for part in ("q", "k", "v") if folded else ("q", "k", "v", "out"):
                shapes |= layer_shapes(f"{block}.to_{part}", WIDTH, WIDTH)
            shapes |= layer_shapes(f"{block}.ffn.0", 2 * WIDTH, 2 * WIDTH)
            shapes |= layer_shapes(f"{block}.ffn.1", 2 * WIDTH)
            shapes |= layer_shapes(f"{block}.ffn.3", WIDTH, 2 * WIDTH)
        shapes |= layer_shapes(f"log_assignment.{i}.final_proj", WIDTH, WIDTH)
        shapes |= layer_shapes(f"log_assignment.{i}.matchability", 1, WIDTH)
        if i < depth - 1:
            shapes |= layer_shapes(f"token_confidence.{i}.token", 1, WIDTH)
    return shapes


def load_lightglue(weights: Weights) -> LightGlueWeights:
    w = _renamed(weights)
    depth = sum(name.endswith(".final_proj.weight") for name in w)
    if not depth:
        raise InputError("it has no assignment layers, so it is not LightGlue")
    require(w, _shapes(w, depth))

    def linear(name: str) -> Linear:
        return Linear(w[f"{name}.weight"], w[f"{name}.bias"])

    def optional(name: str) -> Linear | None:
        return linear(name) if f"{name}.weight" in w else None

    def block(name: str) -> Block:
        expand = linear(f"{name}.ffn.0")
        if out := optional(f"{name}.to_out"):
            own, message = np.hsplit(expand.weight, 2)
            expand = Linear(np.hstack([own, message @ out.weight]), expand.bias + message @ out.bias)
        query, key, value = (linear(f"{name}.to_{part}") for part in "qkv")
        return Block(query, key, value, expand, linear(f"{name}.ffn.1"), linear(f"{name}.ffn.3"))

    layers = [
        Layer(
            block(f"self_attn.{i}"),
            block(f"cross_attn.{i}"),
            linear(f"log_assignment.{i}.final_proj"),
            linear(f"log_assignment.{i}.matchability"),
            optional(f"token_confidence.{i}.token"),
        )
        for i in range(depth)
    ]
    return LightGlueWeights(w["posenc.Wr.weight"], optional("input_proj"), layers)
