"""LightGlue (arXiv 2306.13643) as a chain of stage graphs and one assignment graph.

Both images are stacked as [2, N, ...] and padded to one N; `valid` is 1 for a real keypoint and 0
for padding. No shape depends on the data. The caller may stop after any stage.
"""

import math

import numpy as np
import onnx

from featmatch_ros.models.graph.builder import Graph, Tensor, Weights, weights_as_inputs
from featmatch_ros.models.lightglue.attention import HIDDEN, Attention, swapped
from featmatch_ros.models.lightglue.weights import HEAD, HEADS, WIDTH, Block, LightGlueWeights, Linear

CONFIDENT_SHARE = 0.95

# Attention does not care about the order of a head's channels. In this order, the pairs that the
# rotary encoding turns are (c, c + 32), so that turning them is a swap of two halves.
PAIRS_APART = np.arange(WIDTH).reshape(HEADS, HEAD // 2, 2).transpose(0, 2, 1).ravel()


def may_stop(unsure: float, keypoints: int) -> bool:
    """The authors' rule for early exit, given a stage's `unsure` output."""
    return 1 - unsure / keypoints > CONFIDENT_SHARE


def _scaled(layer: Linear, factor: float, order: np.ndarray | slice = slice(None)) -> Linear:
    return Linear(layer.weight[order] * factor, layer.bias[order] * factor)


def _rotary(keypoints: Tensor, sizes: Tensor, frequencies: np.ndarray) -> tuple[Tensor, Tensor]:
    """Pixels [2, N, 2] and (width, height) [2, 2] -> cosines and signed sines [2, 1, N, 64].

    Keypoints are normalised here, inside the graph, so that no caller can forget to.
    """
    half = sizes.unsqueeze(1) / 2
    centred = ((keypoints - half) / half.max(2, keep=True)).unsqueeze(1)
    along_x, along_y = np.vstack([-frequencies, frequencies]).T
    # Not a MatMul: TensorRT may round a product's inputs to 10 bits.
    angles = centred.slice(3, 0, 1) * along_x + centred.slice(3, 1, 2) * along_y
    real = keypoints.graph.real
    return angles.op("Cos").cast(real), angles.op("Sin").cast(real)


def _turned(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos + x.slice(3, HEAD // 2, HEAD).concat(x.slice(3, 0, HEAD // 2), axis=3) * sin


def _update(x: Tensor, message: Tensor, block: Block) -> Tensor:
    hidden = x.concat(message, axis=2).linear(*block.expand)
    hidden = hidden.op("LayerNormalization", *block.norm, axis=-1, epsilon=1e-5)
    gelu = hidden * ((hidden / math.sqrt(2)).op("Erf") + 1) * 0.5
    return x + gelu.linear(*block.contract)


def _self_attention(x: Tensor, block: Block, cos: Tensor, sin: Tensor, attention: Attention) -> Tensor:
    scaled = (_scaled(layer, HEAD**-0.25, PAIRS_APART) for layer in (block.query, block.key))
    query, key, value = attention.heads(x, *scaled, block.value)
    query, key = (_turned(heads, cos, sin) for heads in (query, key))
    return _update(x, attention.messages(query, key, value, across=False), block)


def _cross_attention(x: Tensor, block: Block, attention: Attention) -> Tensor:
    shared = all(map(np.array_equal, block.query, block.key))
    scaled = (_scaled(layer, HEAD**-0.25) for layer in (block.query, block.key)[: 1 if shared else 2])
    heads = attention.heads(x, *scaled, block.value)
    return _update(x, attention.messages(heads[0], heads[-2], heads[-1], across=True), block)


def stage(
    weights: LightGlueWeights, layers: range, last: bool, half: bool, kind: type[Attention] = Attention
) -> onnx.ModelProto:
    """Some layers, and the heads of the final one.

    In: `valid` [2, N]; for the first stage `descriptors` [2, N, D], `keypoints` [2, N, 2] in pixels
    and `sizes` [2, 2]; for a later one, the `cos` and `sin` of the first and, as `state`, the
    `next_state` of the one before.
    Out: the inputs of `assignment`; unless it is the last, the next stage's, and `unsure` [1].
    """
    g = Graph("lightglue_stage", half)
    valid = g.input("valid", np.float32, [2, "N"])
    if layers.start == 0:
        x = g.input("descriptors", g.real, [2, "N", weights.descriptor_size])
        x = x.linear(*weights.input) if weights.input else x
        keypoints, sizes = g.input("keypoints", np.float32, [2, "N", 2]), g.input("sizes", np.float32, [2, 2])
        cos, sin = _rotary(keypoints, sizes, weights.frequencies)
        if not last:
            g.output("cos", cos, [2, 1, "N", HEAD])
            g.output("sin", sin, [2, 1, "N", HEAD])
    else:
        x = g.input("state", g.real, [2, "N", WIDTH])
        cos, sin = (g.input(name, g.real, [2, 1, "N", HEAD]) for name in ("cos", "sin"))

    attention = kind(valid)
    cos, sin = map(attention.like_heads, (cos, sin))
    for layer in weights.layers[layers.start : layers.stop]:
        x = _self_attention(x, layer.own, cos, sin, attention)
        x = _cross_attention(x, layer.cross, attention)

    def logit(head: Linear) -> Tensor:
        return (x.cast(np.float32) * head.weight[0]).sum(2) + head.bias

    g.output("projected", x.linear(*_scaled(layer.projection, WIDTH**-0.25)), [2, "N", WIDTH])
    g.output("matchability", logit(layer.matchability), [2, "N"])
    if not last:
        sure = 0.8 + 0.1 * math.exp(-4 * (layers.stop - 1) / len(weights.layers))
        # Nobody reads the final layer's `unsure`, so any head will do for the one that it lacks.
        confidence = logit(layer.confidence or layer.matchability)
        unsure = confidence.compare("Less", [math.log(sure / (1 - sure))]) * valid
        g.output("unsure", unsure.reshape(-1).sum(0, keep=True), [1])
        g.output("next_state", x, [2, "N", WIDTH])
    return g.model()


def any_layer(weights: LightGlueWeights, index: int, half: bool) -> tuple[onnx.ModelProto, Weights]:
    """A stage that takes its weights as inputs, and so serves every layer but the first; and one layer's."""
    return weights_as_inputs(stage(weights, range(index, index + 1), False, half))


def assignment() -> onnx.ModelProto:
    """`projected`, `matchability`, `valid` -> `matches` [N] (-1 for none) and `match_scores` [N].

    The threshold is left to the caller. Entry [1] of each tensor below is the transposed problem,
    so that every reduction runs along rows.
    """
    g = Graph("lightglue_assignment", half=False)
    projected = g.input("projected", np.float32, [2, "N", WIDTH])
    matchability = g.input("matchability", np.float32, [2, "N"])
    hidden = (g.input("valid", np.float32, [2, "N"]) - 1) * -HIDDEN

    similarity = projected @ swapped(projected).transpose(0, 2, 1)
    logits = similarity + swapped(hidden).unsqueeze(1)
    peak = logits.max(2, keep=True)
    log_total = (logits - peak).op("Exp").sum(2).op("Log") + peak.reshape(2, -1)
    # log P[i, j] = 2 similarity[i, j] + own[0, i] + own[1, j]
    own = matchability.op("Sigmoid").op("Max", 1e-30).op("Log") - log_total + hidden
    choices = similarity * 2 + swapped(own).unsqueeze(1)
    best = choices.op("ArgMax", axis=2, keepdims=0, dtype=np.int64).cast(np.int32)
    forward, backward = best.at(0, 0), best.at(0, 1)

    returns = backward.op("Gather", forward).cast(np.float32)
    mutual = returns.compare("Equal", forward.positions(0))
    g.output("matches", (forward + 1) * mutual.cast(np.int32) - 1, ["N"])
    g.output("match_scores", (choices.max(2) + own).at(0, 0).op("Exp") * mutual, ["N"])
    return g.model()
