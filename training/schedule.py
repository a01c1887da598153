"""The optimisation loop that both networks share."""

import logging
import math
import time
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

log = logging.getLogger(__name__)
WARM_UP = 0.03


def optimise(
    parameters: Iterable[Tensor],
    losses: Callable[[], dict[str, Tensor]],
    rate: float,
    steps: int,
    seconds: float,
) -> None:
    """AdamW on a cosine schedule that ends after `steps` or `seconds`, whichever comes first."""
    parameters = list(parameters)
    optimiser = torch.optim.AdamW(parameters, rate, (0.9, 0.98), weight_decay=0.02, fused=True)
    losses()  # cuDNN chooses its kernels outside the timed schedule
    started, step, progress = time.monotonic(), 0, 0.0
    while progress < 1:
        optimiser.param_groups[0]["lr"] = (
            rate * min(1, progress / WARM_UP) * (1 + math.cos(math.pi * progress)) / 2
        )
        parts = losses()
        optimiser.zero_grad()
        torch.stack(list(parts.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        step, elapsed = step + 1, time.monotonic() - started
        progress = max(step / steps, elapsed / seconds)
        if step % 250 == 0 or step == 20 or progress >= 1:
            log.info(
                "step %d, %.0f s: %s",
                step,
                elapsed,
                ", ".join(f"{k} {v.item():.3f}" for k, v in parts.items()),
            )
