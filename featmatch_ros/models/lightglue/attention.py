"""Attention within and between two images that are stacked as [2, N, ...], padding last."""

import numpy as np

from featmatch_ros.models.graph.builder import ONNX_RUNTIME, Tensor
from featmatch_ros.models.lightglue.weights import HEAD_SIZE, HEADS, WIDTH, Linear

MASKED_LOGIT = -1e4  # finite in FP16, so that padding never turns into NaN


def swap_images(x: Tensor) -> Tensor:
    """[2, ...] -> the other image first."""
    return x.op("Gather", x.graph.constant([1, 0], np.int64), axis=0)


def padding_mask(valid: Tensor) -> Tensor:
    """[2, N] of 1 for a keypoint and 0 for padding -> 0 and MASKED_LOGIT, to be added to logits."""
    return (valid - 1) * -MASKED_LOGIT


class Attention:
    """In primitive operators, which TensorRT fuses. Heads are [2, 4, N, 64]."""

    def __init__(self, valid: Tensor) -> None:
        self._self_mask = padding_mask(valid).cast(valid.graph.real).unsqueeze(1, 2)
        self._cross_mask = swap_images(self._self_mask)

    def heads(self, states: Tensor, *projections: Linear) -> list[Tensor]:
        """States [2, N, 256] -> each projection of them, split into heads."""
        weight = np.concatenate([projection.weight for projection in projections])
        bias = np.concatenate([projection.bias for projection in projections])
        projected = states.linear(weight, bias)
        heads = projected.reshape(0, 0, len(projections) * HEADS, HEAD_SIZE).transpose(0, 2, 1, 3)
        return [heads.slice(1, n * HEADS, (n + 1) * HEADS) for n in range(len(projections))]

    def like_heads(self, x: Tensor) -> Tensor:
        """[2, 1, N, 64] -> the shape that broadcasts over every head."""
        return x

    def messages(self, query: Tensor, key: Tensor, value: Tensor, cross: bool) -> Tensor:
        """softmax(q k^T) v -> [2, N, 256], over the same image or the other. q and k are scaled already."""
        if cross:
            key = swap_images(key)
            value = swap_images(value)
        logits = query @ key.transpose(0, 1, 3, 2) + (self._cross_mask if cross else self._self_mask)
        return (logits.op("Softmax", axis=3) @ value).transpose(0, 2, 1, 3).reshape(0, 0, WIDTH)


class CpuAttention(Attention):
    """ONNX Runtime's own operator, which stays in the cache if it has no mask. Heads are [2, N, 4, 64]."""

    def __init__(self, valid: Tensor) -> None:
        self._counts = valid.sum(1).cast(np.int64)

    def heads(self, states: Tensor, *projections: Linear) -> list[Tensor]:
        """States [2, N, 256] -> each projection of them, split into heads."""
        return [states.linear(*projection).reshape(0, 0, HEADS, HEAD_SIZE) for projection in projections]

    def like_heads(self, x: Tensor) -> Tensor:
        """[2, 1, N, 64] -> [2, N, 1, 64]."""
        return x.reshape(2, -1, 1, HEAD_SIZE)

    def _unpadded(self, heads: Tensor, image: int) -> Tensor:
        """One image's real keypoints, [1, count, 256]."""
        start = heads.graph.constant([image, 0], np.int64)
        count = self._counts.slice(0, image, image + 1)
        stop = heads.graph.constant([image + 1], np.int64).concat(count, axis=0)
        return heads.reshape(0, 0, WIDTH).op("Slice", start, stop)

    def messages(self, query: Tensor, key: Tensor, value: Tensor, cross: bool) -> Tensor:
        """The same as `Attention.messages`, an image at a time, with the padding cut off and not masked."""

        def to_image(target: int) -> Tensor:
            source = 1 - target if cross else target
            queries = query.reshape(0, 0, WIDTH).slice(0, target, target + 1)
            keys = self._unpadded(key, source)
            values = self._unpadded(value, source)
            return queries.op(
                "MultiHeadAttention", keys, values, num_heads=HEADS, scale=1.0, domain=ONNX_RUNTIME
            )

        return to_image(0).concat(to_image(1), axis=0)
