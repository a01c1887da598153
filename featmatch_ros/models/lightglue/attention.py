"""Attention within and between two images that are stacked as [2, N, ...], padding last."""

import numpy as np

from featmatch_ros.models.graph.builder import ONNX_RUNTIME, Tensor
from featmatch_ros.models.lightglue.weights import HEAD, HEADS, WIDTH, Linear

HIDDEN = -1e4  # finite in FP16, so that padding never turns into NaN


def swapped(x: Tensor) -> Tensor:
    """[2, ...] -> the other image first."""
    return x.op("Gather", x.graph.constant([1, 0], np.int64), axis=0)


class Attention:
    """In primitive operators, which TensorRT fuses. Heads are [2, 4, N, 64]."""

    def __init__(self, valid: Tensor) -> None:
        self._mask = ((valid - 1) * -HIDDEN).cast(valid.graph.real).unsqueeze(1, 2)
        self._other_mask = swapped(self._mask)

    def heads(self, x: Tensor, *layers: Linear) -> list[Tensor]:
        """[2, N, 256] -> each layer's heads."""
        weight, bias = (np.concatenate(parts) for parts in zip(*layers, strict=True))
        heads = x.linear(weight, bias).reshape(0, 0, len(layers) * HEADS, HEAD).transpose(0, 2, 1, 3)
        return [heads.slice(1, n * HEADS, (n + 1) * HEADS) for n in range(len(layers))]

    def like_heads(self, x: Tensor) -> Tensor:
        """[2, 1, N, 64] -> the same for every head."""
        return x

    def messages(self, query: Tensor, key: Tensor, value: Tensor, across: bool) -> Tensor:
        """Heads, already scaled -> [2, N, 256], from the same image or from the other."""
        if across:
            key, value = swapped(key), swapped(value)
        logits = query @ key.transpose(0, 1, 3, 2) + (self._other_mask if across else self._mask)
        return (logits.op("Softmax", axis=3) @ value).transpose(0, 2, 1, 3).reshape(0, 0, WIDTH)


class CpuAttention(Attention):
    """ONNX Runtime's own operator, which stays in the cache if it has no mask. Heads are [2, N, 4, 64]."""

    def __init__(self, valid: Tensor) -> None:
        self._counts = valid.sum(1).cast(np.int64)

    def heads(self, x: Tensor, *layers: Linear) -> list[Tensor]:
        return [x.linear(*layer).reshape(0, 0, HEADS, HEAD) for layer in layers]

    def like_heads(self, x: Tensor) -> Tensor:
        return x.reshape(2, -1, 1, HEAD)

    def _real(self, x: Tensor, side: int) -> Tensor:
        """One image's heads, without the padding."""
        stop = x.graph.constant([side + 1], np.int64).concat(self._counts.slice(0, side, side + 1), axis=0)
        return x.reshape(0, 0, WIDTH).op("Slice", x.graph.constant([side, 0], np.int64), stop)

    def messages(self, query: Tensor, key: Tensor, value: Tensor, across: bool) -> Tensor:
        def for_side(side: int) -> Tensor:
            asking = query.reshape(0, 0, WIDTH).slice(0, side, side + 1)
            asked = (self._real(x, 1 - side if across else side) for x in (key, value))
            return asking.op("MultiHeadAttention", *asked, num_heads=HEADS, scale=1.0, domain=ONNX_RUNTIME)

        return for_side(0).concat(for_side(1), axis=0)
