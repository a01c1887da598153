"""LightGlue checkpoints in their several layouts -> one set of named layers."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.models.graph.builder import Weights
from featmatch_ros.models.weights.checkpoint import Shapes, layer_shapes, require

WIDTH = 256  # the paper's d: the size of each keypoint's state
HEADS = 4
HEAD_SIZE = WIDTH // HEADS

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
    """A weight [out, in] and a bias [out]; for a layer norm, its gain [out] and bias."""

    weight: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True)
class Block:
    """One attention unit. Its MLP is `expand`, `norm`, GELU and `contract`.

    The attention's output projection is folded into `expand`.
    """

    query: Linear
    key: Linear
    value: Linear
    expand: Linear
    norm: Linear
    contract: Linear

    @property
    def queries_are_keys(self) -> bool:
        """True of the paper's cross attention. Hugging Face's checkpoints may differ."""
        return all(map(np.array_equal, self.query, self.key))


@dataclass(frozen=True)
class Layer:
    """Two attention units, and the heads that read the states after them."""

    self_attention: Block
    cross_attention: Block
    projection: Linear  # of the states, for their pairwise similarity
    matchability: Linear
    confidence: Linear | None  # the last layer has none


@dataclass(frozen=True)
class LightGlueWeights:
    """A whole matcher."""

    frequencies: np.ndarray  # [HEAD_SIZE / 2, 2]: the rotary encoding's learned basis
    input: Linear | None  # descriptors -> states, unless they are WIDTH long already
    layers: list[Layer]

    @property
    def descriptor_size(self) -> int:
        """The length of the descriptors that it takes."""
        return self.input.weight.shape[1] if self.input else WIDTH


def _renamed(weights: Weights) -> Weights:
    """Under our names, with a query, a key and a value projection for every unit."""
    found: Weights = {}
    for name, tensor in weights.items():
        for pattern, replacement in RENAMES:
            name = re.sub(pattern, replacement, name)
        if ".Wqkv." in name and tensor.shape[:1] == (3 * WIDTH,):  # its rows are interleaved
            found |= {name.replace("Wqkv", f"to_{x}"): tensor[n::3] for n, x in enumerate("qkv")}
        elif ".to_qk." in name:
            found |= {name.replace("to_qk", f"to_{x}"): tensor for x in "qk"}
        elif not UNUSED.fullmatch(name):
            found[name] = tensor
    return found


def is_folded(weights: Weights) -> bool:
    """Whether it is stored as the built-in model is, with its output projections already folded."""
    return not any(".to_out." in name for name in _renamed(weights))


def _shapes(tensors: Weights, depth: int) -> Shapes:
    shapes: dict[str, tuple[int, ...]] = {"posenc.Wr.weight": (HEAD_SIZE // 2, 2)}
    if "input_proj.weight" in tensors:
        shapes |= layer_shapes("input_proj", WIDTH, *tensors["input_proj.weight"].shape[-1:])
    folded = is_folded(tensors)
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


def _fold(expand: Linear, projection: Linear) -> Linear:
    """W [x | P m + p] + b = [W_x | W_m P] [x | m] + (b + W_m p), for a state x and a message m."""
    on_state, on_message = np.hsplit(expand.weight, 2)
    weight = np.hstack([on_state, on_message @ projection.weight])
    return Linear(weight, expand.bias + on_message @ projection.bias)


def load_lightglue(weights: Weights) -> LightGlueWeights:
    """Refuses a checkpoint that lacks a tensor, or has one too many."""
    tensors = _renamed(weights)
    depth = sum(name.endswith(".final_proj.weight") for name in tensors)
    if not depth:
        raise InputError("it has no assignment layers, so it is not LightGlue")
    require(tensors, _shapes(tensors, depth))

    def linear(name: str) -> Linear:
        return Linear(tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    def optional(name: str) -> Linear | None:
        return linear(name) if f"{name}.weight" in tensors else None

    def block(name: str) -> Block:
        expand = linear(f"{name}.ffn.0")
        if projection := optional(f"{name}.to_out"):
            expand = _fold(expand, projection)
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
    return LightGlueWeights(tensors["posenc.Wr.weight"], optional("input_proj"), layers)
