"""ONNX files that hold a SuperPoint or a LightGlue run as their checkpoints do, and no others."""

import pytest

from featmatch_ros import Matcher
from featmatch_ros.runtime import lifting, loader
from featmatch_ros.runtime.self_check import agreement
from support import foreign
from support.images import pairs_of, shifted

PAIR = shifted(160, 120, 16, 8)


@pytest.fixture(scope="module")
def files(models, weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    return {
        "extractor_onnx": foreign.dense_extractor(
            folder / "dense.onnx", weights / "superpoint_v1.pth", floor=0.002
        ),
        "matcher_onnx": foreign.lightglue(folder / "glue.onnx", models["superpoint"]["matcher_weights"]),
    }


def test_known_files_give_their_own_results_on_the_usual_route(files, backend, home, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loader, "lift", lambda *_: None)
        with Matcher(backend="cpu", **files) as unlifted:
            expected = unlifted.match(*PAIR)
    with Matcher(backend=backend, preset="fast", max_keypoints=512, **files) as lifted:
        found = lifted.match(*PAIR)
        assert lifted.digests == unlifted.digests
    assert (expected.layers, found.layers) == (0, 2)
    assert len(expected) > 30
    assert agreement(pairs_of(expected), pairs_of(found)) > 0.95
    assert found.scores.min() > 0.2  # these are the files' own thresholds
    assert found.features0.scores.min() > 0.002

    monkeypatch.setattr(lifting, "_judge", lambda *_: lifting.Verdict("judged anew", {}, {}))
    with Matcher(backend="cpu", **files) as again:
        assert again.match(*PAIR).layers == 2
    for path in (home / "lifted").glob("*.safetensors"):
        path.write_bytes(path.read_bytes()[:-4] + b"1234")
    with Matcher(backend="cpu", **files) as damaged:
        assert damaged.match(*PAIR).layers == 0


def test_the_same_weights_in_another_network_are_not_lifted(models, home, tmp_path, caplog):
    options = models["superpoint"] | {"backend": "cpu"}
    path = foreign.lightglue(tmp_path / "relu.onnx", options["matcher_weights"], lambda x: x.op("Relu"))
    with Matcher(**options, matcher_onnx=path) as matcher:
        assert matcher.match(*PAIR).layers == 0
    assert "of its matches are those of our network" in caplog.text


def test_an_extractor_that_samples_otherwise_is_not_lifted(models, weights, home, tmp_path, caplog):
    path = foreign.sparse_extractor(tmp_path / "sparse.onnx", weights / "superpoint_v1.pth")
    Matcher(**models["superpoint"], backend="cpu", layers=1, extractor_onnx=path).close()
    assert "of its features are those of our network" in caplog.text
