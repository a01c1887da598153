"""ONNX files that other projects export, run as they are."""

import numpy as np
import pytest

from featmatch_ros import InputError, Matcher
from featmatch_ros.runtime import loader
from featmatch_ros.runtime.self_check import agreement
from support import foreign
from support.images import room, shift_errors, shifted


@pytest.fixture(autouse=True)
def _never_lifted(monkeypatch):
    monkeypatch.setattr(loader, "lift", lambda *_: None)


@pytest.fixture(scope="module")
def files(weights, tmp_path_factory):
    folder, checkpoint = tmp_path_factory.mktemp("onnx"), weights / "superpoint_v1.pth"
    return {
        "dense": foreign.dense_extractor(folder / "dense.onnx", checkpoint),
        "sparse": foreign.sparse_extractor(folder / "sparse.onnx", checkpoint),
        "vector": foreign.matcher(folder / "vector.onnx", listed=False),
        "reversed": foreign.matcher(
            folder / "reversed.onnx", listed=False, index_type=np.int32, reverse=True
        ),
        "list": foreign.matcher(folder / "list.onnx", listed=True),
    }


@pytest.mark.parametrize(
    ("extractor", "matcher"), [("dense", "vector"), ("dense", "reversed"), ("sparse", "list")]
)
def test_each_family_matches_a_shifted_pair(files, backend, extractor, matcher):
    with Matcher(backend=backend, extractor_onnx=files[extractor], matcher_onnx=files[matcher]) as ours:
        for size in ((320, 200), (203, 310)):
            errors = shift_errors(ours.match(*shifted(*size, 16, 8)), 16, 8)
            assert (errors < 1.5).sum() > max(100, 0.9 * len(errors))
        assert ours.backend == backend


def test_a_foreign_extractor_gives_our_own_keypoints(files, models, backend):
    options = {**models["superpoint"], "layers": 1}
    with (
        Matcher(**options, backend="cpu") as own,
        Matcher(**options, backend=backend, extractor_onnx=files["dense"]) as other,
    ):
        assert agreement(own.extract(room()).keypoints, other.extract(room()).keypoints) > 0.97
        assert (shift_errors(other.match(*shifted(320, 200, 16, 8)), 16, 8) < 1.5).sum() > 100


def test_many_then_few_then_no_matches_leave_no_leftovers(files, backend):
    image, dots = room(480, 320), np.full((320, 480), 90, np.uint8)
    dots[100:112, 100:112] = 250
    with Matcher(
        backend=backend, extractor_onnx=files["sparse"], matcher_onnx=files["list"], keypoint_threshold=0.02
    ) as ours:
        many = ours.match(image, image)
        few = ours.match(dots, dots)
        none = ours.match(dots, np.roll(dots, 250, 1))
        assert len(ours.match(image, image)) == len(many) > 300
    assert 0 < len(few) == len(few.features0) < 10
    assert len(none) == 0 < len(none.features1)


@pytest.mark.parametrize(
    ("option", "write", "message"),
    [
        (
            "matcher_onnx",
            foreign.fused_matcher,
            "ONNX Runtime's own operators .MultiHeadAttention.*without 'fused'",
        ),
        ("extractor_onnx", foreign.whole_pipeline, "whole pipeline.*LightGlue-ONNX 1"),
        ("matcher_onnx", foreign.whole_pipeline, "whole pipeline"),
        (
            "extractor_onnx",
            lambda path: foreign.matcher(path, listed=True),
            "not an extractor of any known family",
        ),
        ("extractor_onnx", lambda path: path.write_text("<html>"), "is not an ONNX file"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(files, tmp_path, option, write, message):
    write(tmp_path / "theirs.onnx")
    options = {
        "extractor_onnx": files["dense"],
        "matcher_onnx": files["list"],
        option: tmp_path / "theirs.onnx",
    }
    with pytest.raises(InputError, match=f"theirs.onnx.*{message}"):
        Matcher(backend="cpu", **options)
