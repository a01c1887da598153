"""Random camera views of the scenes, made on the GPU. A homography maps view pixels to scene pixels."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from training.scenes import SIDE

Size = tuple[int, int]  # width, height


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.rand(shape) * (high - low) + low


def homographies(centres: Tensor, size: Size, strength: Tensor) -> Tensor:
    """Views [B, 3, 3] of the scene around `centres` [B, 2]. At `strength` [B] 0 they are plain crops."""

    def spread(limit: float) -> Tensor:
        return uniform(-limit, limit, len(centres)) * strength

    def rotation(angle: Tensor) -> Tensor:
        return torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)

    zoom, squeeze, axis = spread(0.42) - 0.05, spread(0.28), rotation(uniform(0, math.pi, len(centres)))
    stretch = axis @ torch.stack([zoom + squeeze, zoom - squeeze], 1).exp().diag_embed() @ axis.mT
    about_centre, before, after = torch.eye(3).repeat(3, len(centres), 1, 1)
    about_centre[:, :2, :2] = rotation(spread(math.radians(32))) @ stretch
    about_centre[:, 2, :2] = torch.stack([spread(0.35 / max(size)), spread(0.35 / max(size))], 1)
    before[:, 0, 2], before[:, 1, 2] = -size[0] / 2, -size[1] / 2
    after[:, :2, 2] = centres
    return after @ about_centre @ before


def inverse(homography: Tensor) -> Tensor:
    return torch.linalg.inv_ex(homography).inverse


def mapped(points: Tensor, homography: Tensor) -> Tensor:
    """[B, N, 2] through [B, 3, 3]."""
    h = homography[:, None]
    moved = points[..., :1] * h[..., 0] + points[..., 1:] * h[..., 1] + h[..., 2]
    return moved[..., :2] / moved[..., 2:].clamp(min=0.05)


def inside(points: Tensor, size: Size, margin: float = 0) -> Tensor:
    x, y = points.unbind(-1)
    return (x >= margin) & (y >= margin) & (x <= size[0] - 1 - margin) & (y <= size[1] - 1 - margin)


def pixel_grid(size: Size, step: int = 1) -> Tensor:
    """The centres [1, N, 2] of cells of `step` pixels, row by row."""
    x, y = (torch.arange(0, n, step) + (step - 1) / 2 for n in size)
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).view(1, -1, 2)


def look_up(maps: Tensor, points: Tensor, mode: str = "bilinear") -> Tensor:
    """Maps [B, 1, h, w] that span a scene, at its pixels [B, N, 2] -> [B, N]."""
    grid = (points[:, None] + 0.5) / SIDE * 2 - 1
    return F.grid_sample(maps, grid, mode, "reflection", align_corners=False)[:, 0, 0]


def render(scenes: Tensor, homography: Tensor, size: Size) -> Tensor:
    """uint8 scenes [B, SIDE, SIDE] -> views [B, 1, H, W] in 0..1."""
    values = look_up(scenes[:, None] / 255, mapped(pixel_grid(size), homography), "bicubic")
    return values.view(-1, 1, size[1], size[0])


def _blurred(views: Tensor) -> Tensor:
    """Defocus for some views, and a streak of motion for others."""
    count, offsets = len(views), pixel_grid((11, 11))[0] - 5
    angle = uniform(0, math.pi, count, 1)
    along = offsets[:, 0] * angle.cos() + offsets[:, 1] * angle.sin()
    across = offsets[:, 1] * angle.cos() - offsets[:, 0] * angle.sin()
    width = 0.2 + 1.4 * torch.rand(count, 1) ** 3
    length = width + 3 * torch.rand(count, 1) * (torch.rand(count, 1) < 0.2)
    kernels = (-((along / length) ** 2 + (across / width) ** 2) / 2).softmax(1).view(count, 1, 11, 11)
    return F.conv2d(F.pad(views, [5] * 4, "replicate").transpose(0, 1), kernels, groups=count).transpose(0, 1)


def degraded(views: Tensor) -> Tensor:
    """What a camera does to a view: blur, uneven light, exposure, gamma, noise and eight bits."""
    each = len(views), 1, 1, 1
    light = F.interpolate(
        torch.randn(len(views), 1, 4, 4), views.shape[2:], mode="bilinear", align_corners=True
    )
    views = _blurred(views).clamp(0, 1) ** uniform(-0.45, 0.45, *each).exp()
    gain = 1.25 - 1.05 * torch.rand(each) ** 1.7
    views = views * gain * (light * uniform(0, 0.2, *each)).exp() + torch.rand(each) ** 2 * (1 - gain)
    views = views + torch.randn_like(views) * (0.002 + 0.025 * torch.rand(each) ** 2) * gain.sqrt()
    return (views.clamp(0, 1) * 255).round() / 255
