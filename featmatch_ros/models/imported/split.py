"""Cuts an imported graph in two where sizes start to depend on the data.

TensorRT-RTX has no NonZero, and classic TensorRT stalls on it. What follows such an operator is
a little indexing, so TensorRT takes the head and ONNX Runtime the tail.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from featmatch_ros.errors import InputError
from featmatch_ros.models.graph.late_onnx import onnx

DATA_DEPENDENT = {"NonZero", "Compress", "Unique", "NonMaxSuppression", "If", "Loop"}


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, and those of the graphs inside it."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


def _between(
    model: onnx.ModelProto, inputs: Iterable[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
) -> onnx.ModelProto:
    """The part of a model that makes `outputs`, reading whichever of `inputs` it needs."""
    given = {value.name: value for value in inputs}
    needed = {value.name for value in outputs}
    nodes = []
    for node in reversed(model.graph.node):
        if any(name in needed and name not in given for name in node.output):
            needed.update(_reads(node))
            nodes.append(node)
    used = [value for name, value in given.items() if name in needed]
    weights = [tensor for tensor in model.graph.initializer if tensor.name in needed]
    graph = onnx.helper.make_graph(nodes[::-1], model.graph.name, used, outputs, weights)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _sides(graph: onnx.GraphProto, inputs: set[str]) -> tuple[set[str], set[str]]:
    """The tensors that come before any data-dependent operator, and those that come after one.

    Constants and shape arithmetic are in neither set: each side works out those that it needs.
    """
    head = set(inputs)
    tail: set[str] = set()
    for node in graph.node:
        reads = set(_reads(node))
        if reads & tail or (reads & head and node.op_type in DATA_DEPENDENT):
            tail.update(node.output)
        elif reads & head and node.op_type not in ("Shape", "Size"):
            head.update(node.output)
    return head, tail


def _cut(graph: onnx.GraphProto, head: set[str]) -> list[str]:
    """The head's tensors that the tail reads, or that are outputs themselves."""
    cut = []
    needed = {value.name for value in graph.output}
    for node in reversed(graph.node):
        wanted = [name for name in node.output if name in needed]
        if wanted and wanted[0] in head:
            cut += wanted
        elif wanted:
            needed.update(_reads(node))
    return cut


def split(model: onnx.ModelProto) -> tuple[onnx.ModelProto, onnx.ModelProto | None]:
    """The head and the tail, if there is one. The tail reads the head's outputs and inputs."""
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    head, tail = _sides(model.graph, {value.name for value in inputs})
    if not tail:
        return model, None
    cut = _cut(model.graph, head)
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {
        value.name: value.type.tensor_type.elem_type for value in (*inferred.value_info, *inferred.output)
    }
    if unknown := [name for name in cut if not types.get(name)]:
        raise InputError(f"graph {model.graph.name} does not tell the type of its tensor {unknown[0]}")
    crossing = [onnx.helper.make_tensor_value_info(name, types[name], None) for name in cut]
    outputs = [value for value in model.graph.output if value.name not in cut]
    return _between(model, inputs, crossing), _between(model, [*inputs, *crossing], outputs)
