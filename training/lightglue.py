"""LightGlue in PyTorch, over weights whose output projections are folded as the product folds them."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from featmatch_ros.models.lightglue.weights import HEADS, WIDTH, LightGlueWeights, Linear


class Prediction(NamedTuple):
    """One layer's answer for B pairs."""

    log_match: Tensor  # [B, N, N]
    log_unmatched: Tensor  # [2B, N]
    confidence: Tensor | None  # logits [2B, N]


class LightGlue:
    """`weights` has the names of the built-in matcher's file."""

    def __init__(self, source: LightGlueWeights, depth: int) -> None:
        layers: dict[str, Linear | None] = {"input_proj": source.input}
        for i, layer in enumerate(source.layers[:depth]):
            layers |= {
                f"self_attn.{i}.to_q": layer.self_attention.query,
                f"self_attn.{i}.to_k": layer.self_attention.key,
            }
            layers[f"cross_attn.{i}.to_qk"] = layer.cross_attention.query
            for name, block in (
                (f"self_attn.{i}", layer.self_attention),
                (f"cross_attn.{i}", layer.cross_attention),
            ):
                parts = {
                    "to_v": block.value,
                    "ffn.0": block.expand,
                    "ffn.1": block.norm,
                    "ffn.3": block.contract,
                }
                layers |= {f"{name}.{part}": linear for part, linear in parts.items()}
            layers[f"log_assignment.{i}.final_proj"] = layer.projection
            layers[f"log_assignment.{i}.matchability"] = layer.matchability
            layers[f"token_confidence.{i}.token"] = layer.confidence if i < depth - 1 else None
        arrays = {
            f"{name}.{k}": v for name, linear in layers.items() if linear for k, v in linear._asdict().items()
        }
        arrays["posenc.Wr.weight"] = source.frequencies
        self.depth = depth
        self.weights = {
            name: torch.tensor(array.copy(), requires_grad=True) for name, array in arrays.items()
        }

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _heads(self, name: str, x: Tensor) -> Tensor:
        return self._linear(name, x).unflatten(2, (HEADS, -1)).transpose(1, 2)

    def _update(self, name: str, x: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        message = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        hidden = self._linear(f"{name}.ffn.0", torch.cat([x.to(message.dtype), message], 2))
        norm = (self.weights[f"{name}.ffn.1.{part}"].to(hidden.dtype) for part in ("weight", "bias"))
        with torch.autocast(x.device.type, enabled=False):
            hidden = F.gelu(F.layer_norm(hidden, (2 * WIDTH,), *norm))
        return x + self._linear(f"{name}.ffn.3", hidden)

    def _predict(self, i: int, x: Tensor) -> Prediction:
        first, second = (self._linear(f"log_assignment.{i}.final_proj", x) * WIDTH**-0.25).chunk(2)
        similarity = first @ second.mT
        logit = self._linear(f"log_assignment.{i}.matchability", x)[..., 0]
        rows, columns = F.logsigmoid(logit).chunk(2)
        rows, columns = rows - similarity.logsumexp(2), columns - similarity.logsumexp(1)
        confidence = (
            self._linear(f"token_confidence.{i}.token", x.detach())[..., 0] if i < self.depth - 1 else None
        )
        return Prediction(
            2 * similarity + rows[:, :, None] + columns[:, None], F.logsigmoid(-logit), confidence
        )

    def __call__(self, keypoints: Tensor, descriptors: Tensor, skip: int = 0) -> Iterator[Prediction]:
        """Normalised keypoints [2B, N, 2], all first images first -> each layer's answer but `skip`."""
        angles = (keypoints @ self.weights["posenc.Wr.weight"].T)[:, None]
        rotations = torch.polar(torch.ones_like(angles), angles)

        def apply_rotary(x: Tensor) -> Tensor:
            return (
                torch.view_as_real(torch.view_as_complex(x.float().unflatten(3, (-1, 2))) * rotations)
                .flatten(3)
                .to(x.dtype)
            )

        x = self._linear("input_proj", descriptors)
        pairs = len(keypoints) // 2
        for i in range(self.depth):
            with torch.autocast(x.device.type, torch.bfloat16, enabled=x.is_cuda):
                query, key, value = (self._heads(f"self_attn.{i}.to_{part}", x) for part in "qkv")
                x = self._update(f"self_attn.{i}", x, apply_rotary(query), apply_rotary(key), value)
                query, value = (self._heads(f"cross_attn.{i}.to_{part}", x) for part in ("qk", "v"))
                x = self._update(f"cross_attn.{i}", x, query, query.roll(pairs, 0), value.roll(pairs, 0))
            if i >= skip:
                yield self._predict(i, x)
