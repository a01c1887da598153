import os
import pickle
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from featmatch_ros import InputError, Matcher
from featmatch_ros.models.lightglue.weights import load_lightglue
from featmatch_ros.models.weights.checkpoint import read_checkpoint
from featmatch_ros.models.zoo import BUILTIN
from support.hugging_face import hugging_face_layout
from support.images import GOLDEN, pairs_of, shifted

# {"w": a float tensor [2, 2] on storage "0"}, as torch.save pickles it.
STATE = (
    b"\x80\x02}X\x01\x00\x00\x00wctorch._utils\n_rebuild_tensor_v2\n((X\x07\x00\x00\x00storage"
    b"ctorch\nFloatStorage\nX\x01\x00\x00\x000X\x03\x00\x00\x00cpuK\x04tQK\x00K\x02K\x02\x86K\x02K\x01\x86\x89}tRs."
)


def write_pth(path, state):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/data.pkl", state)
        archive.writestr("a/data/0", np.arange(4, dtype="<f4").tobytes())
    return path


def test_a_state_dict_is_read(tmp_path):
    assert read_checkpoint(write_pth(tmp_path / "a.pth", STATE))["w"].tolist() == [[0, 1], [2, 3]]


def test_a_checkpoint_never_runs_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "old.pth").write_bytes(pickle.dumps(MakesAFolder(), 2))
    for path in (tmp_path / "old.pth", write_pth(tmp_path / "new.pth", pickle.dumps(MakesAFolder(), 2))):
        with pytest.raises(InputError, match=r"asks for posix\.mkdir"):
            read_checkpoint(path)
    assert not (tmp_path / "made").exists()


@settings(max_examples=500, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    safe=st.booleans(),
    edits=st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), max_size=3),
    cut=st.integers(0, 3),
)
def test_a_damaged_file_is_read_within_its_bounds_or_refused(tmp_path, safe, edits, cut):
    data = bytearray(safetensors.numpy.save({"w": np.ones((2, 2), "f4")}) if safe else STATE)
    for position, value in edits:
        data[position % len(data)] = value
    path, data = tmp_path / "a", bytes(data[: len(data) - cut])
    path.write_bytes(data) if safe else write_pth(path, data)
    try:
        weights = read_checkpoint(path)
    except InputError:
        return
    assert all(w.dtype == np.float32 and w.size <= 16 and np.isfinite(w).all() for w in weights.values())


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
