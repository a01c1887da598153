"""A thin layer over `onnx.helper`, so that a network reads like its equations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from featmatch_ros.models.graph.late_onnx import onnx

OPSET = 17
IR_VERSION = 8
ONNX_RUNTIME = "com.microsoft"  # the domain of its own operators

Weights = dict[str, np.ndarray]
Dims = Sequence[int | str]


def _onnx_type(dtype: Any) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """A graph being written. `real` is the type of weights and activations."""

    def __init__(self, name: str, half: bool) -> None:
        self.real = np.float16 if half else np.float32
        self._proto = onnx.helper.make_graph([], name, [], [])

    def input(self, name: str, dtype: Any, shape: Dims) -> Tensor:
        """Declare an input. A text in `shape` names a dimension that is set at run time."""
        self._proto.input.append(onnx.helper.make_tensor_value_info(name, _onnx_type(dtype), shape))
        return Tensor(self, name, dtype)

    def output(self, name: str, value: Tensor, shape: Dims) -> None:
        """Declare an output."""
        self._proto.node.append(onnx.helper.make_node("Identity", [value.name], [name], name))
        info = onnx.helper.make_tensor_value_info(name, _onnx_type(value.dtype), shape)
        self._proto.output.append(info)

    def constant(self, value: Any, dtype: Any) -> Tensor:
        """A number or an array that is stored in the graph."""
        name = f"constant{len(self._proto.initializer)}"
        self._proto.initializer.append(onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return Tensor(self, name, dtype)

    def op(self, kind: str, *inputs: Tensor | None, dtype: Any, **attributes: Any) -> Tensor:
        """Append an operator whose one output has type `dtype`. None skips an optional input."""
        name = f"{kind}{len(self._proto.node)}"
        names = [tensor.name if tensor else "" for tensor in inputs]
        self._proto.node.append(onnx.helper.make_node(kind, names, [name], name, **attributes))
        return Tensor(self, name, dtype)

    def model(self) -> onnx.ModelProto:
        """The finished graph."""
        opsets = [onnx.helper.make_opsetid("", OPSET)]
        if any(node.domain == ONNX_RUNTIME for node in self._proto.node):
            opsets.append(onnx.helper.make_opsetid(ONNX_RUNTIME, 1))
        return onnx.helper.make_model(
            self._proto, opset_imports=opsets, ir_version=IR_VERSION, producer_name="featmatch_ros"
        )


class Tensor:
    """A value in a graph. Numbers and arrays that meet it become constants of its type."""

    def __init__(self, graph: Graph, name: str, dtype: Any) -> None:
        self.graph = graph
        self.name = name
        self.dtype = dtype

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> Tensor:
        """An ONNX operator on this and `others`. The result has this type, unless `dtype` is given."""
        inputs = [
            x if x is None or isinstance(x, Tensor) else self.graph.constant(x, self.dtype) for x in others
        ]
        return self.graph.op(kind, self, *inputs, dtype=dtype or self.dtype, **attributes)

    def _ints(self, values: Any) -> Tensor:
        return self.graph.constant(values, np.int64)

    def __add__(self, other: Any) -> Tensor:
        return self.op("Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> Tensor:
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> Tensor:
        return self.op("MatMul", other)

    def __neg__(self) -> Tensor:
        return self.op("Neg")

    def cast(self, dtype: Any) -> Tensor:
        """The same values in another type."""
        return self if dtype == self.dtype else self.op("Cast", dtype=dtype, to=_onnx_type(dtype))

    def clip(self, low: Any, high: Any) -> Tensor:
        """Limit each value. Unlike ONNX's Clip, the limits may be tensors of any shape."""
        return self.op("Max", low).op("Min", high)

    def compare(self, kind: str, other: Any) -> Tensor:
        """1 where the comparison holds and 0 elsewhere, in this tensor's type."""
        return self.op(kind, other, dtype=np.bool_).cast(self.dtype)

    def reshape(self, *shape: int) -> Tensor:
        """0 keeps that axis as it is; -1 takes the rest."""
        return self.op("Reshape", self._ints(shape))

    def transpose(self, *order: int) -> Tensor:
        """The axes in this order."""
        return self.op("Transpose", perm=order)

    def unsqueeze(self, *axes: int) -> Tensor:
        """Insert axes of length 1."""
        return self.op("Unsqueeze", self._ints(axes))

    def slice(self, axis: int, start: int, stop: int) -> Tensor:
        """`start:stop` along an axis."""
        return self.op("Slice", self._ints([start]), self._ints([stop]), self._ints([axis]))

    def at(self, axis: int, index: int) -> Tensor:
        """One entry along an axis, without that axis."""
        return self.op("Gather", self._ints(index), axis=axis)

    def concat(self, *others: Tensor, axis: int) -> Tensor:
        """This and `others`, joined along an axis."""
        return self.op("Concat", *others, axis=axis)

    def sum(self, *axes: int, keep: bool = False) -> Tensor:
        """The sum over some axes, which stay with length 1 if `keep`."""
        return self.op("ReduceSum", self._ints(axes), keepdims=int(keep))

    def max(self, axis: int, keep: bool = False) -> Tensor:
        """The maximum over an axis, which stays with length 1 if `keep`."""
        return self.op("ReduceMax", axes=[axis], keepdims=int(keep))

    def shape(self) -> Tensor:
        """The lengths of all axes at run time, as int64."""
        return self.op("Shape", dtype=np.int64)

    def size(self, axis: int) -> Tensor:
        """The length of an axis, as a float32 scalar."""
        return self.shape().at(0, axis).cast(np.float32)

    def positions(self, axis: int) -> Tensor:
        """0, 1, ... along an axis, as a float32 vector."""
        stop = self.shape().at(0, axis)
        return self._ints(0).op("Range", stop, 1).cast(np.float32)

    def linear(self, weight: np.ndarray, bias: np.ndarray) -> Tensor:
        """x W^T + b, with W as PyTorch stores it: [out, in]."""
        return self @ weight.T + bias

    def conv(self, weight: np.ndarray, bias: np.ndarray | None = None) -> Tensor:
        """A convolution that keeps the size."""
        constants = [weight] if bias is None else [weight, bias]
        return self.op("Conv", *constants, pads=[weight.shape[-1] // 2] * 4)

    def normalised(self, axis: int) -> Tensor:
        """Unit length along an axis. In FP32, since the squares overflow FP16."""
        x = self.cast(np.float32)
        return x / (x * x).sum(axis, keep=True).op("Sqrt").op("Max", 1e-12)


def weights_as_inputs(model: onnx.ModelProto) -> tuple[onnx.ModelProto, Weights]:
    """Turns a graph's floating-point arrays into inputs, and gives their values by name."""
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    weights = {name: array for name, array in arrays.items() if array.ndim and array.dtype.kind == "f"}
    del model.graph.initializer[:]
    for name, array in arrays.items():
        if name in weights:
            model.graph.input.append(
                onnx.helper.make_tensor_value_info(name, _onnx_type(array.dtype), array.shape)
            )
        else:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model, weights


def bilinear_corners(
    x: Tensor, y: Tensor, width: Tensor, height: Tensor
) -> list[tuple[Tensor, Tensor, Tensor]]:
    """The four (x, y, weight) of bilinear sampling. A corner outside the map weighs nothing."""

    def neighbours(position: Tensor, size: Tensor) -> list[tuple[Tensor, Tensor]]:
        low = position.op("Floor")
        pairs = []
        for pixel, weight in ((low, low + 1 - position), (low + 1, position - low)):
            inside = pixel.clip(0, size - 1)
            pairs.append((inside, weight * inside.compare("Equal", pixel)))
        return pairs

    columns = neighbours(x, width)
    rows = neighbours(y, height)
    return [(cx, cy, wx * wy) for cx, wx in columns for cy, wy in rows]


def gather_pixels(features: Tensor, channels: int, x: Tensor, y: Tensor) -> Tensor:
    """features [1, h, w, C] at whole positions x, y [...] inside it -> float32 [..., C]."""
    index = y.cast(np.int32) * features.size(2).cast(np.int32) + x.cast(np.int32)
    return features.reshape(-1, channels).op("Gather", index, axis=0).cast(np.float32)


def bilinear(features: Tensor, channels: int, x: Tensor, y: Tensor) -> Tensor:
    """features [1, h, w, C] at x, y [...] -> float32 [..., C].

    Written with Gather: GridSample would need the positions in FP16 whenever the map is.
    """
    first, *rest = (
        gather_pixels(features, channels, cx, cy) * weight.unsqueeze(-1)
        for cx, cy, weight in bilinear_corners(x, y, features.size(2), features.size(1))
    )
    return sum(rest, first)
