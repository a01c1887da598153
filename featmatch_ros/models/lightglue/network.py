"""LightGlue (arXiv 2306.13643) as a chain of stage graphs and one assignment graph.

Both images are stacked as [2, N, ...] and padded to one N; `valid` is 1 for a real keypoint and 0
for padding. No shape depends on the data. The caller may stop after any stage.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from featmatch_ros.models.graph.builder import Graph, Tensor, Weights, weights_as_inputs
from featmatch_ros.models.graph.late_onnx import onnx
from featmatch_ros.models.lightglue.attention import Attention, padding_mask, swap_images
from featmatch_ros.models.lightglue.weights import HEAD_SIZE, HEADS, WIDTH, Block, LightGlueWeights, Linear

DEPTH_CONFIDENCE = 0.95  # the paper's alpha: the share of confident keypoints at which the matcher exits
ATTENTION_SCALE = HEAD_SIZE**-0.25  # on both queries and keys, so that their product has 1 / sqrt(64)
SIMILARITY_SCALE = WIDTH**-0.25

# Attention does not care about the order of a head's channels. The authors rotate the pairs (2c, 2c + 1).
# In this order they are (c, c + 32), so that rotating them takes a swap of two halves.
ROTARY_ORDER = np.arange(WIDTH).reshape(HEADS, HEAD_SIZE // 2, 2).transpose(0, 2, 1).ravel()


class RotaryEncoding(NamedTuple):
    """Each keypoint's 32 angles a, as [cos a, cos a] and [-sin a, sin a]; both [2, 1, N, 64]."""

    cos: Tensor
    sin: Tensor


def may_stop(unconfident: float, keypoints: int) -> bool:
    """The exit criterion, given a stage's count of unconfident keypoints and the count of all."""
    return 1 - unconfident / keypoints > DEPTH_CONFIDENCE


def confidence_logit(layer: int, depth: int) -> float:
    """The logit of the paper's threshold lambda for a layer, counted from 0. Early layers need more."""
    threshold = 0.8 + 0.1 * math.exp(-4 * layer / depth)
    return math.log(threshold / (1 - threshold))


def normalise_keypoints(keypoints: Tensor, sizes: Tensor) -> Tensor:
    """Pixels [2, N, 2] and (width, height) [2, 2] -> centred, with the longer side from -1 to 1."""
    centre = sizes.unsqueeze(1) / 2
    return (keypoints - centre) / centre.max(2, keep=True)


def rotary_encoding(positions: Tensor, frequencies: np.ndarray) -> RotaryEncoding:
    """The angles b_k . p of normalised positions p [2, N, 2], for the learned basis b [32, 2]."""
    along_x, along_y = np.vstack([-frequencies, frequencies]).T
    positions = positions.unsqueeze(1)
    # Not a MatMul: TensorRT may round a product's inputs to 10 bits.
    angles = positions.slice(3, 0, 1) * along_x + positions.slice(3, 1, 2) * along_y
    real = positions.graph.real
    return RotaryEncoding(angles.op("Cos").cast(real), angles.op("Sin").cast(real))


def apply_rotary(heads: Tensor, encoding: RotaryEncoding) -> Tensor:
    """Rotate each pair of channels (u, v) to (u cos a - v sin a, v cos a + u sin a)."""
    first = heads.slice(3, 0, HEAD_SIZE // 2)
    second = heads.slice(3, HEAD_SIZE // 2, HEAD_SIZE)
    return heads * encoding.cos + second.concat(first, axis=3) * encoding.sin


def gelu(x: Tensor) -> Tensor:
    """x (1 + erf(x / sqrt 2)) / 2, which ONNX has as one operator only from opset 20."""
    return x * ((x / math.sqrt(2)).op("Erf") + 1) * 0.5


def update_states(states: Tensor, messages: Tensor, block: Block) -> Tensor:
    """x + MLP([x | m]), for states x and messages m [2, N, 256]."""
    hidden = states.concat(messages, axis=2).linear(*block.expand)
    # In FP32: the sum of squares is past FP16's range, and TensorRT may sum in the type that it is given.
    hidden = hidden.cast(np.float32).op("LayerNormalization", *block.norm, axis=-1, epsilon=1e-5)
    return states + gelu(hidden.cast(states.dtype)).linear(*block.contract)


def scaled(layer: Linear, factor: float, order: np.ndarray | slice = slice(None)) -> Linear:
    """The layer whose outputs are `factor` times this one's, in `order`."""
    return Linear(layer.weight[order] * factor, layer.bias[order] * factor)


def self_attention(states: Tensor, block: Block, encoding: RotaryEncoding, attention: Attention) -> Tensor:
    """Each keypoint attends to its own image, with the score q_i^T R(p_j - p_i) k_j."""
    query, key, value = attention.heads(
        states,
        scaled(block.query, ATTENTION_SCALE, ROTARY_ORDER),
        scaled(block.key, ATTENTION_SCALE, ROTARY_ORDER),
        block.value,
    )
    messages = attention.messages(
        apply_rotary(query, encoding), apply_rotary(key, encoding), value, cross=False
    )
    return update_states(states, messages, block)


def cross_attention(states: Tensor, block: Block, attention: Attention) -> Tensor:
    """Each keypoint attends to the other image, with the score q_i^T k_j."""
    to_query = scaled(block.query, ATTENTION_SCALE)
    if block.queries_are_keys:
        query, value = attention.heads(states, to_query, block.value)
        key = query
    else:
        query, key, value = attention.heads(states, to_query, scaled(block.key, ATTENTION_SCALE), block.value)
    return update_states(states, attention.messages(query, key, value, cross=True), block)


def _logit(states: Tensor, head: Linear) -> Tensor:
    """A head with one output: [2, N, 256] -> [2, N], in FP32."""
    return (states.cast(np.float32) * head.weight[0]).sum(2) + head.bias


def count_unconfident(states: Tensor, head: Linear, threshold: float, valid: Tensor) -> Tensor:
    """How many keypoints [1] of both images have a confidence's logit, head(x), below the threshold."""
    # An array, and no scalar: the threshold differs between layers, and `weights_as_inputs` makes inputs
    # only of arrays. As a scalar, one layer's would be fixed in the graph that all layers share.
    unconfident = _logit(states, head).compare("Less", np.array([threshold])) * valid
    return unconfident.reshape(-1).sum(0, keep=True)


def _first_inputs(graph: Graph, weights: LightGlueWeights) -> tuple[Tensor, RotaryEncoding]:
    """Keypoints are normalised here, inside the graph, so that no caller can forget to."""
    states = graph.input("descriptors", graph.real, [2, "N", weights.descriptor_size])
    if weights.input:
        states = states.linear(*weights.input)
    keypoints = graph.input("keypoints", np.float32, [2, "N", 2])
    sizes = graph.input("sizes", np.float32, [2, 2])
    return states, rotary_encoding(normalise_keypoints(keypoints, sizes), weights.frequencies)


def _later_inputs(graph: Graph) -> tuple[Tensor, RotaryEncoding]:
    states = graph.input("state", graph.real, [2, "N", WIDTH])
    cos = graph.input("cos", graph.real, [2, 1, "N", HEAD_SIZE])
    sin = graph.input("sin", graph.real, [2, 1, "N", HEAD_SIZE])
    return states, RotaryEncoding(cos, sin)


def stage(
    weights: LightGlueWeights, layers: range, last: bool, half: bool, kind: type[Attention] = Attention
) -> onnx.ModelProto:
    """Some layers, and the heads of the final one.

    In: `valid` [2, N]; for the first stage `descriptors` [2, N, D], `keypoints` [2, N, 2] in pixels
    and `sizes` [2, 2]; for a later one, the `cos` and `sin` of the first and, as `state`, the
    `next_state` of the one before.
    Out: the inputs of `assignment`; unless it is the last, the next stage's, and `unconfident` [1].
    """
    graph = Graph("lightglue_stage", half)
    valid = graph.input("valid", np.float32, [2, "N"])
    first = layers.start == 0
    states, encoding = _first_inputs(graph, weights) if first else _later_inputs(graph)
    if first and not last:
        graph.output("cos", encoding.cos, [2, 1, "N", HEAD_SIZE])
        graph.output("sin", encoding.sin, [2, 1, "N", HEAD_SIZE])

    attention = kind(valid)
    encoding = RotaryEncoding(attention.like_heads(encoding.cos), attention.like_heads(encoding.sin))
    for index in layers:
        states = self_attention(states, weights.layers[index].self_attention, encoding, attention)
        states = cross_attention(states, weights.layers[index].cross_attention, attention)

    final = weights.layers[layers[-1]]
    graph.output("projected", states.linear(*scaled(final.projection, SIMILARITY_SCALE)), [2, "N", WIDTH])
    graph.output("matchability", _logit(states, final.matchability), [2, "N"])
    if not last:
        # `any_layer` also runs the network's last layer, which has no confidence head. Nobody reads
        # that layer's count, so any head of the same shape will do.
        head = final.confidence or final.matchability
        threshold = confidence_logit(layers[-1], len(weights.layers))
        graph.output("unconfident", count_unconfident(states, head, threshold, valid), [1])
        graph.output("next_state", states, [2, "N", WIDTH])
    return graph.model()


def any_layer(weights: LightGlueWeights, index: int, half: bool) -> tuple[onnx.ModelProto, Weights]:
    """A stage that takes its weights as inputs, and so serves every layer but the first; and one layer's."""
    return weights_as_inputs(stage(weights, range(index, index + 1), False, half))


def log_sum_exp(logits: Tensor) -> Tensor:
    """[2, N, N] -> [2, N], along each row."""
    peak = logits.max(2, keep=True)
    return (logits - peak).op("Exp").sum(2).op("Log") + peak.reshape(2, -1)


def log_sigmoid(logits: Tensor) -> Tensor:
    """Finite for any logit."""
    return logits.op("Sigmoid").op("Max", 1e-30).op("Log")


def mutual_nearest_neighbours(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Scores [2, N, N] -> each first-image keypoint's best partner [N], and 1 where it is that one's best."""
    best = scores.op("ArgMax", axis=2, keepdims=0, dtype=np.int64).cast(np.int32)
    forward = best.at(0, 0)
    backward = best.at(0, 1)
    round_trip = backward.op("Gather", forward).cast(np.float32)
    return forward, round_trip.compare("Equal", forward.positions(0))


def assignment() -> onnx.ModelProto:
    """`projected`, `matchability`, `valid` -> `matches` [N] (-1 for none) and `match_scores` [N].

    With the similarity S and the matchabilities s, the soft partial assignment is
        P_ij = s_i s_j softmax_i(S_ij) softmax_j(S_ij), so
        log P_ij = 2 S_ij + u_i + u_j, where the unary term is u_i = log s_i - log sum_j exp S_ij.
    The threshold is left to the caller. Entry [1] of each tensor below is the transposed problem,
    so that every reduction runs along rows.
    """
    graph = Graph("lightglue_assignment", half=False)
    projected = graph.input("projected", np.float32, [2, "N", WIDTH])
    matchability = graph.input("matchability", np.float32, [2, "N"])
    mask = padding_mask(graph.input("valid", np.float32, [2, "N"]))

    similarity = projected @ swap_images(projected).transpose(0, 2, 1)
    normaliser = log_sum_exp(similarity + swap_images(mask).unsqueeze(1))
    unary = log_sigmoid(matchability) - normaliser + mask
    scores = similarity * 2 + swap_images(unary).unsqueeze(1)  # log P, but for each row's own unary term
    partner, mutual = mutual_nearest_neighbours(scores)
    graph.output("matches", (partner + 1) * mutual.cast(np.int32) - 1, ["N"])
    graph.output("match_scores", (scores.max(2) + unary).at(0, 0).op("Exp") * mutual, ["N"])
    return graph.model()
