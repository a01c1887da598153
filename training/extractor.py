"""Distils ALIKED into a slim network of SuperPoint's architecture."""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from kornia.feature import ALIKED
from torch import Tensor, nn
from torch.nn import functional as F

from featmatch_ros.models.extractors.superpoint import CELL, ENCODER
from featmatch_ros.models.weights.checkpoint import read_checkpoint
from training import views
from training.scenes import SIDE

WIDTHS = (16, 16, 32, 32, 64, 64, 128, 128)
DESCRIPTOR = 128
LABELS = 1600  # per scene: as dense as 1200 in a VGA image
VIEW = (256, 256)
DESCRIBED = 256  # keypoints per pair in the descriptor losses


class Labels(NamedTuple):
    """The teacher's keypoints [S, LABELS, 2], best first and far outside where unused, and descriptors."""

    keypoints: Tensor
    descriptors: Tensor


@torch.no_grad()
def label(scenes: Tensor, checkpoint: Path) -> Labels:
    teacher = ALIKED("aliked-n16", max_num_keypoints=LABELS, detection_threshold=0.15).eval()
    teacher.load_state_dict({k: torch.as_tensor(v) for k, v in read_checkpoint(checkpoint).items()})
    labels = Labels(
        torch.full((len(scenes), LABELS, 2), math.inf),
        torch.zeros(len(scenes), LABELS, DESCRIPTOR, dtype=torch.half),
    )
    found = (features for batch in scenes.split(16) for features in teacher(batch[:, None] / 255))
    for index, features in enumerate(found):
        order = features.keypoint_scores.argsort(descending=True)
        labels.keypoints[index, : len(order)] = features.keypoints[order]
        labels.descriptors[index, : len(order)] = features.descriptors[order]
    return labels


class Student(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        shapes = dict(zip(ENCODER, zip((1, *WIDTHS), WIDTHS, strict=False), strict=True))
        shapes |= {"convPa": (WIDTHS[-1], 128), "convDa": (WIDTHS[-1], 256)}
        self.normed = nn.ModuleDict(
            {
                name: nn.Sequential(nn.Conv2d(a, b, 3, padding=1, bias=False), nn.BatchNorm2d(b))
                for name, (a, b) in shapes.items()
            }
        )
        self.convPb, self.convDb = nn.Conv2d(128, CELL * CELL + 1, 1), nn.Conv2d(256, DESCRIPTOR, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Images [B, 1, H, W] -> cell logits [B, 65, H/8, W/8] and unit features [B, 128, H/8, W/8]."""
        with torch.autocast(
            x.device.type, torch.half if not self.training else torch.bfloat16, enabled=x.is_cuda
        ):
            for name in ENCODER:
                x = self.normed[name](x).contiguous(memory_format=torch.channels_last)
                x = (F.max_pool2d(x, 2) if name in ("conv1b", "conv2b", "conv3b") else x).relu()
            logits = self.convPb(self.normed["convPa"](x).relu())
            features = self.convDb(self.normed["convDa"](x).relu())
        return logits.float(), F.normalize(features.float())

    def folded(self) -> dict[str, Tensor]:
        """The weights under SuperPoint's names, with each batch norm folded into its convolution."""
        convs = {
            name: nn.utils.fuse_conv_bn_eval(*pair.children()) for name, pair in self.eval().normed.items()
        }
        convs |= {"convPb": self.convPb, "convDb": self.convDb}
        return {
            f"{name}.{part}": value
            for name, conv in convs.items()
            for part, value in conv.state_dict().items()
        }


def describe(features: Tensor, points: Tensor) -> Tensor:
    """Unit descriptors [B, N, 128] at pixels [B, N, 2]."""
    x, y = (points + 0.5).unbind(-1)
    grid = torch.stack([x / features.shape[3], y / features.shape[2]], -1)[:, None] * (2 / CELL) - 1
    return F.normalize(F.grid_sample(features, grid, align_corners=False)[:, :, 0].mT, dim=2)


def _cell_targets(points: Tensor) -> Tensor:
    """Each point spread over its four pixels, so that a centroid gives it back -> [B, 65, H/8, W/8]."""
    seen = views.inside(points, VIEW, 1)
    points = torch.where(seen[..., None], points, 0)
    (x, y), (dx, dy) = points.long().unbind(-1), points.frac().unbind(-1)
    heat = torch.zeros(len(points), VIEW[0] * VIEW[1])
    for right, down in ((0, 0), (0, 1), (1, 0), (1, 1)):
        weight = (dx if right else 1 - dx) * (dy if down else 1 - dy) * seen
        heat.scatter_add_(1, (y + down) * VIEW[0] + x + right, weight)
    cells = F.pixel_unshuffle(heat.view(-1, 1, VIEW[1], VIEW[0]), CELL)
    return F.normalize(torch.cat([cells, (1 - cells.sum(1, keepdim=True)).relu()], 1), p=1)


def losses(student: Student, scenes: Tensor, labels: Labels, pairs: int) -> dict[str, Tensor]:
    chosen = torch.randint(len(scenes), (pairs,))
    centres = views.uniform(150, SIDE - 150, pairs, 2).repeat(2, 1) + 14 * torch.randn(2 * pairs, 2)
    homography = views.homographies(centres, VIEW, views.uniform(0.15, 1, pairs).repeat(2))
    logits, features = student(views.degraded(views.render(scenes[chosen.repeat(2)], homography, VIEW)))

    points = views.mapped(labels.keypoints[chosen].repeat(2, 1, 1), views.inverse(homography)).nan_to_num(
        -1e3, -1e3, -1e3
    )
    labelled = views.inside(views.mapped(views.pixel_grid(VIEW, CELL), homography), (SIDE, SIDE), CELL)
    detection = F.cross_entropy(logits, _cell_targets(points), reduction="none").flatten(1)

    in_both = views.inside(points, VIEW, 3).view(2, pairs, -1).all(0)
    picked = (in_both + torch.rand(in_both.shape) / 2).topk(DESCRIBED).indices
    real = in_both.gather(1, picked)
    ours = describe(features, points.gather(1, picked[..., None].repeat(2, 1, 2))).view(
        2, pairs, DESCRIBED, -1
    )
    imitation = 1 - (ours * labels.descriptors[chosen[:, None], picked]).sum(3).mean(0)
    similarity = (20 * ours[0] @ ours[1].mT).masked_fill(~(real[:, None] & real[:, :, None]), -1e4)
    pairing = -(similarity.log_softmax(1) + similarity.log_softmax(2)).diagonal(dim1=1, dim2=2) / 2

    def mean(values: Tensor, where: Tensor) -> Tensor:
        return (values * where).sum() / where.sum().clamp(min=1)

    return {
        "detection": 1.5 * mean(detection, labelled),
        "imitation": 2 * mean(imitation, real),
        "pairing": 0.4 * mean(pairing, real),
    }
