import shutil
from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Features, InputError, Matcher
from featmatch_ros.models.zoo import BUILTIN
from support.images import room


@pytest.fixture(scope="module")
def features(matcher):
    return matcher.extract(room())


def tiny():
    random = np.random.default_rng(0)
    arrays = (random.random(shape, np.float32) for shape in ((3, 2), 3, (3, 4)))
    return Features(64, 48, *arrays, "builtin:0123456789ab")


def is_same(first, second):
    return all(np.array_equal(value, getattr(second, name)) for name, value in vars(first).items())


def test_features_on_either_side_give_the_result_of_the_images(matcher, tmp_path):
    images = room(400, 300), room(320, 240, 0.2)  # the first is shrunk
    expected = matcher.match(*images, descriptors=True)
    assert len(expected) > 50
    for index, image in enumerate(images):
        matcher.extract(image).save(tmp_path / f"{index}.npz")
    first, second = (Features.load(tmp_path / f"{index}.npz") for index in range(2))
    for pair in ((first, second), (first, images[1]), (images[0], second)):
        matcher.match(images[1], images[0])  # so that nothing right is left in the slots
        result = matcher.match(*pair, descriptors=True)
        # Shrinking the keypoints again rounds them, which may tip a match on the threshold in FP16.
        found, wanted = (set(map(tuple, each.matches)) for each in (result, expected))
        assert len(found ^ wanted) <= (0 if matcher.backend == "cpu" else 2)
        assert result.scores.mean() == pytest.approx(expected.scores.mean(), abs=0.02)
        assert is_same(result.features0, expected.features0)
        assert is_same(result.features1, expected.features1)


def test_the_stream_and_the_callers_arrays_are_left_alone(matcher, features):
    before = features.keypoints.copy()
    pushed = matcher.push(room(seconds=0.2))
    result = matcher.match(features, features)
    result.keypoints0[:] = 0
    assert result.features0.descriptors is None
    assert np.array_equal(features.keypoints, before)
    assert np.array_equal(matcher.push(room()).keypoints0, pushed.keypoints1)


def test_of_too_many_keypoints_the_best_are_matched(matcher, features):
    arrays = (features.keypoints, features.scores, features.descriptors)
    many = Features(320, 240, *(np.concatenate([array] * 3) for array in arrays), features.extractor)
    result = matcher.match(many, features)
    assert np.array_equal(result.keypoints0, many.keypoints[: matcher.settings.max_keypoints])
    assert len(result) > 50


def test_features_without_keypoints_are_stored_and_match_nothing(matcher, features, tmp_path):
    matcher.extract(np.zeros((240, 320), np.uint8)).save(tmp_path / "flat")
    flat = Features.load(tmp_path / "flat")
    assert len(flat) == len(matcher.match(flat, features)) == len(matcher.match(features, flat)) == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"extractor": "aliked"}, "extractor aliked, but this matcher's is builtin:"),
        ({"extractor": "builtin:0123456789ab"}, "extractor builtin:0123456789ab, but"),
        ({"descriptors": None}, "no descriptors"),
        ({"descriptors": np.zeros((3, 7))}, "have 7 numbers"),
        ({"descriptors": np.zeros((2, 7))}, "2 descriptors for 3 keypoints"),
        ({"keypoints": np.full((3, 2), np.nan)}, "keypoints hold NaN"),
        ({"keypoints": np.zeros((2, 3))}, "3 scores do not fit"),
        ({"scores": np.zeros((3, 1))}, "scores must be numbers in 1 dim"),
        ({"width": 0}, "size is 0x48"),
    ],
)
def test_features_that_do_not_fit_are_refused(matcher, features, changes, message):
    wrong = replace(replace(tiny(), extractor=matcher.extractor), **changes)
    with pytest.raises(InputError, match=message):
        matcher.match(features, wrong)


def test_the_identity_follows_the_weights_and_not_their_path(features, tmp_path):
    path = shutil.copy(BUILTIN / "extractor.safetensors", tmp_path / "own.safetensors")
    options = {"model": "builtin", "backend": "cpu", "preset": "fast", "extractor_weights": path}
    with Matcher(**options) as same:
        assert len(same.match(features, room())) > 50
    retrained = bytearray(path.read_bytes())
    retrained[-4] ^= 1  # the lowest bit of a weight
    path.write_bytes(retrained)
    with Matcher(**options) as other, pytest.raises(InputError, match=features.extractor):
        other.match(features, room())


def test_features_that_name_only_their_model_are_matched_with_one_warning(base, features, caplog):
    named = replace(features, extractor="builtin")
    with Matcher(share=base) as matcher:
        assert len(matcher.match(named, named)) > 50
    assert caplog.text.count("do not name their weights") == 1


@pytest.mark.parametrize("saved", [tiny(), replace(tiny(), descriptors=None)])
def test_a_file_gives_back_what_was_saved_and_numpy_reads_it(saved, tmp_path):
    saved.save(str(tmp_path / "f.npz"))
    assert is_same(Features.load(tmp_path / "f.npz"), saved)
    with np.load(tmp_path / "f.npz", allow_pickle=False) as file:
        assert (file["version"], file["extractor"]) == (1, saved.extractor)


def test_no_damaged_byte_and_no_cut_is_misread(tmp_path):
    path = tmp_path / "f.npz"
    tiny().save(path)
    whole = path.read_bytes()
    damaged = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(0, len(whole), 7)]
    refusals = []
    for data in [*damaged, whole[:-1], whole[:500], b""]:
        path.write_bytes(data)
        try:
            assert is_same(Features.load(path), tiny())  # the zip's dates and the like do not matter
        except InputError as error:
            refusals.append(str(error))
    assert len(refusals) > len(damaged) / 2
    assert all(str(path) in refusal for refusal in refusals)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "format version is 2"),
        ({"kind": "places"}, "it holds places"),
        ({"scores": np.array([print] * 3)}, "allow_pickle"),
        ({"width": 1.5}, "'width' is not a whole number"),
        ({"scores": np.zeros(65 << 20, np.uint8)}, "the limit is"),
    ],
)
def test_a_file_of_another_form_is_refused(changes, message, tmp_path):
    tiny().save(tmp_path / "f.npz")
    with np.load(tmp_path / "f.npz") as file:
        np.savez(tmp_path / "g.npz", **{**file, **changes})
    with pytest.raises(InputError, match=rf"g\.npz.*{message}"):
        Features.load(tmp_path / "g.npz")


def test_a_missing_file_and_another_programs_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"f\.npz: No such file"):
        Features.load(tmp_path / "f.npz")
    np.savez(tmp_path / "f.npz", keypoints=np.zeros((3, 2)))
    with pytest.raises(InputError, match="not saved by featmatch_ros"):
        Features.load(tmp_path / "f.npz")
