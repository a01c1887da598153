"""Small ONNX files with the inputs and outputs of other projects' exports."""

import re

import numpy as np
import onnx

from featmatch_ros.models.extractors.superpoint import ENCODER
from featmatch_ros.models.graph.builder import Graph, bilinear
from featmatch_ros.models.lightglue.network import gelu
from featmatch_ros.models.weights.checkpoint import read_checkpoint


def _saved(graph, path):
    onnx.save(graph.model(), path)
    return path


def _superpoint(g, checkpoint):
    w = read_checkpoint(checkpoint)

    def conv(x, name):
        return x.conv(w[f"{name}.weight"], w[f"{name}.bias"])

    x = g.input("input", np.float32, [1, 1, "rows", "columns"])
    for name in ENCODER:
        x = conv(x, name).op("Relu")
        if name in ("conv1b", "conv2b", "conv3b"):
            x = x.op("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
    cells, features = (conv(conv(x, f"conv{head}a").op("Relu"), f"conv{head}b") for head in "PD")
    scores = cells.op("Softmax", axis=1).slice(1, 0, 64).op("DepthToSpace", blocksize=8)
    return scores, features.normalised(1)


def dense_extractor(path, checkpoint, floor=0):
    g = Graph("dense", half=False)
    scores, features = _superpoint(g, checkpoint)
    if floor:
        scores = scores * scores.compare("Greater", floor)
    g.output("descriptors", features, [1, 256, "h", "w"])
    g.output("scores", scores.at(1, 0), [1, "H8", "W8"])
    return _saved(g, path)


def sparse_extractor(path, checkpoint):
    """As many keypoints as the data gives."""
    g = Graph("sparse", half=False)
    scores, features = _superpoint(g, checkpoint)
    peaks = scores * scores.compare("Equal", scores.op("MaxPool", kernel_shape=[9, 9], pads=[4] * 4))
    peaks = peaks.at(0, 0).at(0, 0)
    found = peaks.op("Greater", 0.005, dtype=np.bool_).op("NonZero", dtype=np.int64).transpose(1, 0)
    keypoints = found.op("Gather", [1, 0], axis=1)
    cells = (keypoints.cast(np.float32) - 3.5) / 8
    sampled = bilinear(features.transpose(0, 2, 3, 1), 256, cells.at(1, 0), cells.at(1, 1))
    g.output("keypoints", keypoints.unsqueeze(0), [1, "n", 2])
    g.output("scores", peaks.op("GatherND", found).unsqueeze(0), [1, "n"])
    g.output("descriptors", sampled.normalised(1).unsqueeze(0), [1, "n", 256])
    return _saved(g, path)


def matcher(path, listed, index_type=np.int64, reverse=False):
    """Mutual nearest neighbours that lie within 0.2 of each other, so only if they were normalised."""
    g = Graph("matcher", half=False)
    shapes = {"kpts0": [1, "a", 2], "kpts1": [1, "b", 2], "desc0": [1, "a", 256], "desc1": [1, "b", 256]}
    x = {name: g.input(name, np.float32, shapes[name]).at(0, 0) for name in sorted(shapes, reverse=reverse)}
    near = (x["kpts0"].unsqueeze(1) - x["kpts1"].unsqueeze(0)).op("Abs").max(2).compare("Less", 0.2)
    similarity = x["desc0"] @ x["desc1"].transpose(1, 0) * near
    forward, backward = (similarity.op("ArgMax", axis=n, keepdims=0, dtype=np.int64) for n in (1, 0))
    scores = similarity.max(1)
    good = backward.op("Gather", forward).cast(np.float32).compare("Equal", scores.positions(0))
    good = good * scores.compare("Greater", 0.7)
    if listed:
        rows = good.op("NonZero", dtype=np.int64).at(0, 0)
        matches = rows.unsqueeze(1).concat(forward.op("Gather", rows).unsqueeze(1), axis=1)
        outputs = [
            ("matches0", matches.cast(index_type), ["s", 2]),
            ("mscores0", scores.op("Gather", rows), ["s"]),
        ]
    else:
        matches = ((forward + 1) * good.cast(np.int64) - 1).cast(index_type)
        outputs = [
            ("matches0", matches.unsqueeze(0), [1, "a"]),
            ("mscores0", (scores * good).unsqueeze(0), [1, "a"]),
        ]
    for output in outputs[:: -1 if reverse else 1]:
        g.output(*output)
    return _saved(g, path)


def lightglue(path, checkpoint, activation=gelu):
    """The checkpoint's first two layers, laid out as the authors' code is. It keeps scores above 0.2."""
    w = read_checkpoint(checkpoint)
    g = Graph("lightglue", half=False)

    def layer(name):
        names = name, re.sub(r"^(\w+_attn)\.(\d)", r"transformers.\2.\1", name)
        return next((w[f"{each}.weight"], w[f"{each}.bias"]) for each in names if f"{each}.weight" in w)

    def heads(x):
        return x.reshape(-1, 4, 64).transpose(1, 0, 2)

    def rotated(x, angles):
        u, v = (x.reshape(4, -1, 32, 2).slice(3, n, n + 1) for n in (0, 1))
        cos, sin = angles.op("Cos"), angles.op("Sin")
        return (u * cos - v * sin).concat(v * cos + u * sin, axis=3).reshape(4, -1, 64)

    def updated(x, q, k, v, block, out):
        message = (q @ k.transpose(0, 2, 1) / 8).op("Softmax", axis=2) @ v
        message = message.transpose(1, 0, 2).reshape(-1, 256).linear(*layer(f"{block}.{out}"))
        hidden = x.concat(message, axis=1).linear(*layer(f"{block}.ffn.0"))
        hidden = activation(hidden.op("LayerNormalization", *layer(f"{block}.ffn.1"), axis=-1))
        return x + hidden.linear(*layer(f"{block}.ffn.3"))

    def inputs(name, size):
        return [g.input(f"{name}{n}", np.float32, [1, f"n{n}", size]).at(0, 0) for n in (0, 1)]

    angles = [(points @ w["posenc.Wr.weight"].T).unsqueeze(2) for points in inputs("kpts", 2)]
    x = [descriptors.linear(*layer("input_proj")) for descriptors in inputs("desc", 256)]
    for own, cross in (("self_attn.0", "cross_attn.0"), ("self_attn.1", "cross_attn.1")):
        for n in (0, 1):
            qkv = x[n].linear(*layer(f"{own}.Wqkv")).reshape(-1, 256, 3)
            q, k, v = (heads(qkv.at(2, part)) for part in range(3))
            x[n] = updated(x[n], rotated(q, angles[n]), rotated(k, angles[n]), v, own, "out_proj")
        qk, v = ([heads(each.linear(*layer(f"{cross}.{part}"))) for each in x] for part in ("to_qk", "to_v"))
        x = [updated(x[n], qk[n], qk[1 - n], v[1 - n], cross, "to_out") for n in (0, 1)]
    first, second = (each.linear(*layer("log_assignment.1.final_proj")) / 4 for each in x)
    odds = [each.linear(*layer("log_assignment.1.matchability")).op("Sigmoid") for each in x]
    similarity = first @ second.transpose(1, 0)
    p = (
        similarity.op("Softmax", axis=0)
        * similarity.op("Softmax", axis=1)
        * odds[0]
        * odds[1].transpose(1, 0)
    )
    forward, backward = (p.op("ArgMax", axis=n, keepdims=0, dtype=np.int64) for n in (1, 0))
    scores = p.max(1)
    good = backward.op("Gather", forward).cast(np.float32).compare("Equal", scores.positions(0))
    good = good * scores.compare("Greater", 0.2)
    g.output("matches0", ((forward + 1) * good.cast(np.int64) - 1).unsqueeze(0), [1, "n0"])
    g.output("mscores0", (scores * good).unsqueeze(0), [1, "n0"])
    return _saved(g, path)


def fused_matcher(path):
    model = onnx.load(matcher(path, listed=True))
    model.graph.node.append(
        onnx.helper.make_node("MultiHeadAttention", ["desc0"], ["x"], domain="com.microsoft")
    )
    onnx.save(model, path)
    return path


def whole_pipeline(path):
    g = Graph("pipeline", half=False)
    images = g.input("images", np.float32, ["batch", 1, "h", "w"])
    g.output("matches", images.reshape(-1, 3).cast(np.int64), ["s", 3])
    return _saved(g, path)
