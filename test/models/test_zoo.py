import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from featmatch_ros import InputError, Matcher, Settings
from featmatch_ros.files import sha256
from featmatch_ros.models import zoo
from featmatch_ros.models.lightglue.weights import load_lightglue
from featmatch_ros.models.weights import official
from featmatch_ros.models.weights.checkpoint import read_checkpoint
from featmatch_ros.models.zoo import BUILTIN
from support.hugging_face import hugging_face_layout
from support.images import GOLDEN, pairs_of, shifted

CONTENT = b"not the official file"


def test_auto_takes_superpoint_only_with_both_official_files(weights, home, tmp_path, monkeypatch):
    name, reason = zoo.choose_model(Settings(weights=str(weights)))
    assert name == "builtin"
    assert "featmatch build --model superpoint" in reason

    shutil.copy(weights / official.SUPERPOINT.name, tmp_path)
    (tmp_path / official.SUPERPOINT_LIGHTGLUE.name).write_bytes(CONTENT)
    assert zoo.choose_model(Settings(weights=str(tmp_path)))[0] == "builtin"
    pinned = replace(official.SUPERPOINT_LIGHTGLUE, sha256=sha256(CONTENT))
    monkeypatch.setitem(zoo.MODELS, "superpoint", replace(zoo.MODELS["superpoint"], matcher=pinned))
    assert zoo.choose_model(Settings(weights=str(tmp_path)))[0] == "superpoint"


def test_a_checkpoint_is_known_by_its_tensors(weights, tmp_path):
    def chosen(**files):
        return zoo.choose_model(Settings().updated(files))[0]

    assert chosen(matcher_weights=BUILTIN / "matcher.safetensors") == "builtin"
    assert chosen(extractor_weights=BUILTIN / "extractor.safetensors") == "builtin"
    assert chosen(extractor_weights=weights / "aliked-n16.pth") == "aliked"
    assert chosen(extractor_weights=weights / "superpoint_v1.pth") == "superpoint"
    assert chosen(matcher_weights=weights / "aliked_lightglue.pth") == "aliked"
    assert chosen(matcher_weights=weights / "superpoint_lightglue_standin.safetensors") == "superpoint"
    with pytest.raises(InputError, match=r"disk_lightglue\.pth matches descriptors of 128.*--model aliked"):
        chosen(matcher_weights=weights / "disk_lightglue.pth")


def test_one_file_with_each_role_under_its_name_gives_the_same_matches(tmp_path):
    tensors = {
        f"{role}.{name}": tensor
        for role in ("extractor", "matcher")
        for name, tensor in safetensors.numpy.load_file(BUILTIN / f"{role}.safetensors").items()
    }
    safetensors.numpy.save_file(tensors, path := tmp_path / "checkpoint_best.safetensors")
    found = []
    for files in ({"model": "builtin"}, {"matcher_weights": path}, {"extractor_weights": path}):
        with Matcher(backend="cpu", preset="fast", **files) as matcher:
            found.append(pairs_of(matcher.match(*shifted(160, 120, 9, 5))).tolist())
    assert len(found[0]) > 20
    assert found[0] == found[1] == found[2]


def test_the_authors_older_key_names_load(weights):
    matcher = load_lightglue(read_checkpoint(weights / "disk_lightglue.pth"))
    assert (len(matcher.layers), matcher.descriptor_size) == (9, 128)


def test_weights_that_do_not_fit_are_refused_by_name(weights):
    with pytest.raises(InputError, match=r"aliked-n16\.pth is not a matcher"):
        Matcher(model="builtin", backend="cpu", matcher_weights=weights / "aliked-n16.pth")
    with pytest.raises(InputError, match=r"descriptors of 256 numbers, but .* takes 128"):
        Matcher(
            model="superpoint", backend="cpu", weights=weights, matcher_weights=weights / "disk_lightglue.pth"
        )


def test_hugging_faces_layout_gives_the_same_matches(models, tmp_path):
    """test/golden/hugging_face.txt holds the names and shapes that `transformers` itself saves."""
    options = models["superpoint"] | {"backend": "cpu", "preset": "fast"}
    tensors = hugging_face_layout(
        read_checkpoint(options["weights"] / "superpoint_v1.pth"), read_checkpoint(options["matcher_weights"])
    )
    layout = sorted(
        f"{name} {list(w.shape)}" for name, w in tensors.items() if "input_projection" not in name
    )
    assert layout == (GOLDEN / "hugging_face.txt").read_text().splitlines()
    safetensors.numpy.save_file(tensors, path := tmp_path / "model.safetensors")
    with (
        Matcher(**options) as usual,
        Matcher(**options | {"extractor_weights": path, "matcher_weights": path}) as loaded,
    ):
        expected, found = (pairs_of(matcher.match(*shifted(320, 200, 9, 5))) for matcher in (usual, loaded))
    assert len(expected) > 50
    assert np.array_equal(expected, found)


def test_the_built_in_model_is_fp16_and_at_most_16_mib():
    files = list(BUILTIN.glob("*.safetensors"))
    assert 0 < sum(path.stat().st_size for path in files) <= 16 << 20
    assert {w.dtype.name for path in files for w in safetensors.numpy.load_file(path).values()} == {"float16"}
