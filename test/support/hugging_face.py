"""The authors' checkpoints, renamed as Hugging Face's one file has them."""

import re

import numpy as np

PARTS = {
    "out_proj": "attention.o_proj",
    "to_out": "attention.o_proj",
    "to_v": "attention.v_proj",
    "ffn.0": "mlp.fc1",
    "ffn.1": "mlp.layer_norm",
    "ffn.3": "mlp.fc2",
}


def _extractor_name(name):
    head = {"P": "keypoint_decoder.conv_score_", "D": "descriptor_decoder.conv_descriptor_"}.get(name[4])
    return "keypoint_detector." + (head or f"encoder.conv_blocks.{int(name[4]) - 1}.conv_") + name[5:]


def hugging_face_layout(extractor, matcher):
    found = {_extractor_name(name): w for name, w in extractor.items()}
    for name, w in matcher.items():
        name = re.sub(r"transformers\.(\d)\.(\w+)", r"\2.\1", name)
        if block := re.fullmatch(r"(self|cross)_attn\.(\d)\.(.*)\.(weight|bias)", name):
            side, layer, part, kind = block.groups()
            pieces = {PARTS.get(part): w}
            if part in ("Wqkv", "to_qk"):
                pieces = {
                    f"attention.{x}_proj": w[n::3] if part == "Wqkv" else w
                    for n, x in enumerate(part.lstrip("Wto_"))
                }
            found |= {
                f"transformer_layers.{layer}.{side}_{piece}.{kind}": value for piece, value in pieces.items()
            }
        elif name != "confidence_thresholds":
            name = name.replace("log_assignment", "match_assignment_layers").replace("_proj.", "_projection.")
            found[name.replace("posenc.Wr", "positional_encoder.projector").replace("token.0", "token")] = w
    return {name: np.ascontiguousarray(w) for name, w in found.items()}
