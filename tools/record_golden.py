"""Records what the implementations of peers.py give on two rendered images, as test/golden/.

python -m tools.record_golden "$(./run test-weights)"
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch
from transformers import LightGlueConfig, LightGlueForKeypointMatching

from featmatch_ros.demo import scene
from featmatch_ros.models.weights.checkpoint import read_checkpoint
from tools import peers
from tools.test_weights import STAND_IN

GOLDEN = Path(__file__).parents[1] / "test/golden"
KEYPOINTS = 512


def record_hugging_face_layout() -> None:
    with tempfile.TemporaryDirectory() as folder:
        LightGlueForKeypointMatching(LightGlueConfig()).save_pretrained(folder)
        saved = read_checkpoint(Path(folder, "model.safetensors"))
    lines = sorted(f"{name} {list(tensor.shape)}\n" for name, tensor in saved.items())
    (GOLDEN / "hugging_face.txt").write_text("".join(lines))


def main(weights: Path) -> None:
    camera = scene.stereo_rig(470, 300)[0]  # neither square nor a multiple of 8
    images = {
        name: scene.render(camera, scene.walk(t))[0]
        for name, t in (("first", 0), ("near", 0.05), ("far", 1.2))
    }
    for name, image in images.items():
        cv2.imwrite(str(GOLDEN / f"{name}.png"), image)
    superpoint = peers.SuperPoint(weights / "superpoint_v1.pth", KEYPOINTS).eval()
    aliked = peers.Aliked(weights / "aliked-n16.pth", KEYPOINTS).eval()
    stand_in, official = (read_checkpoint(weights / name) for name in (STAND_IN, "aliked_lightglue.pth"))
    # The official SuperPoint matcher has no input projection, so that layout is recorded too.
    unprojected = {name: array for name, array in stand_in.items() if not name.startswith("input_proj")}
    cases = {
        "superpoint": (superpoint, peers.lightglue(stand_in), "far"),
        "unprojected": (superpoint, peers.lightglue(unprojected, filter_threshold=0.0), "near"),
        "aliked": (aliked, peers.lightglue(official), "far"),
        "exit_near": (aliked, peers.lightglue(official, depth_confidence=0.95), "near"),
        "exit_far": (aliked, peers.lightglue(official, depth_confidence=0.95), "far"),
    }
    for name, (extractor, matcher, second) in cases.items():
        a, b = (peers.extract(extractor, images[image]) for image in ("first", second))
        result = matcher({"image0": a, "image1": b})
        arrays = {
            "keypoints0": a["keypoints"],
            "keypoints1": b["keypoints"],
            **{k: result[k] for k in ("matches", "scores")},
        }
        recorded = {key: value[0].numpy() for key, value in arrays.items()}
        np.savez_compressed(GOLDEN / f"{name}.npz", second=second, layers=result["stop"], **recorded)
        print(f"{name}: {len(recorded['scores'])} matches after {result['stop']} layers")


if __name__ == "__main__":
    record_hugging_face_layout()
    with torch.inference_mode():
        main(Path(sys.argv[1]))
