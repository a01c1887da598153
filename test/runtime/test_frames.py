"""Awkward frames, on every model and backend."""

import cv2
import numpy as np
import pytest

from featmatch_ros import InputError, Matcher
from featmatch_ros.runtime.pipeline import Fit
from featmatch_ros.runtime.self_check import agreement
from support.images import golden_image, pairs_of, room, shift_errors, shifted


@pytest.fixture(scope="module", params=["builtin", "superpoint", "aliked"])
def options(request, backend):
    own = {} if request.param == "builtin" else request.getfixturevalue("models")[request.param]
    return {"model": request.param, **own, "backend": backend, "layers": 3, "max_keypoints": 512}


@pytest.fixture(scope="module")
def loaded(options):
    with Matcher(**options) as matcher:
        yield matcher


@pytest.fixture
def matcher(loaded):
    loaded.reset()
    loaded.configure(keypoint_threshold=-1, match_threshold=0.1)
    return loaded


def keep_only(matcher, image, count):
    """Raise the threshold until the image has `count` keypoints."""
    matcher.configure(keypoint_threshold=-1)
    matcher.configure(keypoint_threshold=float(matcher.extract(image).scores[count]) if count else 1.0)


@pytest.mark.parametrize("size", [(1241, 376), (960, 604), (250, 410)])
def test_odd_sizes_have_no_shift_and_no_points_in_the_padding(matcher, size):
    result = matcher.match(*shifted(*size, 13, 6))
    assert len(result) > 100
    assert np.abs(np.median(result.points0 - result.points1, axis=0) - (13, 6)).max() < 0.1
    assert (shift_errors(result, 13, 6) < 3).mean() > 0.9
    assert ((result.keypoints1 >= 0) & (result.keypoints1 <= np.array(size) - 1)).all()


def test_keypoints_are_normalised_for_images_of_different_sizes(matcher):
    result = matcher.match(room(400, 240), room(400, 240)[30:, 110:])
    assert (shift_errors(result, 110, 30) < 3).sum() > 0.4 * len(result.features1)


@pytest.mark.parametrize("grey", [0, 1, 127, 255])
def test_a_flat_frame_is_empty_and_the_stream_recovers(matcher, grey):
    frames = [room(), np.full_like(room(), grey), room(), room(seconds=0.05)]
    first, flat, after, recovered = map(matcher.push, frames)
    assert [r.has_reference for r in (first, flat, after)] == [False, True, True]
    assert (len(flat.features1), len(flat), len(after)) == (0, 0, 0)
    assert len(recovered) > 100


@pytest.mark.parametrize("count", [1, 7, 37])
def test_very_few_keypoints_are_matched_among_themselves(matcher, count):
    matcher.push(room())
    keep_only(matcher, room(), count)
    for result in (matcher.push(room()), matcher.push(room())):
        assert 0 < len(result.features1) <= count
        assert (result.matches[:, 1] < count).all()
        assert np.isfinite(result.scores).all()
    assert np.array_equal(result.matches[:, 0], result.matches[:, 1])
    assert len(result) >= count // 2


def test_padded_matches_agree_with_unpadded_ones(matcher, options):
    """300 points in a bucket of 512, after a full frame, against a run that has no padding."""
    first, second = room(640, 400), room(640, 400, 0.5)
    assert len(matcher.match(first, second).features1) > 400
    keep_only(matcher, second, 300)
    padded = matcher.match(first, second)
    assert padded.matches[:, 1].max() < 300
    if options["backend"] == "cpu":  # it pads only the shorter side, so the swap pads the other
        swapped = matcher.match(second, first)
        assert agreement(pairs_of(padded), np.roll(pairs_of(swapped), 2, 1)) > 0.99
    else:
        with Matcher(
            **{**options, "backend": "cpu"}, keypoint_threshold=matcher.settings.keypoint_threshold
        ) as cpu:
            assert agreement(pairs_of(padded), pairs_of(cpu.match(first, second))) > 0.93


def test_high_contrast_gives_unit_descriptors_that_agree_with_fp32(matcher, options):
    harsh = np.where(room() > np.median(room()), 255, 0).astype(np.uint8)
    ours = matcher.extract(harsh)
    assert np.linalg.norm(ours.descriptors, axis=1) == pytest.approx(1, abs=2e-3)
    if options["backend"] != "cpu":
        with Matcher(**{**options, "backend": "cpu"}) as cpu:
            exact = cpu.extract(harsh)
        distance = np.linalg.norm(ours.keypoints[:, None] - exact.keypoints, axis=2)
        twins = distance.min(1) < 0.1
        assert twins.mean() > 0.9
        assert (
            np.percentile((ours.descriptors * exact.descriptors[distance.argmin(1)]).sum(1)[twins], 2) > 0.99
        )


def test_coordinates_stay_exact_far_from_the_origin(options):
    """FP16 has no odd numbers past 2048, and no halves past 1024."""
    with Matcher(**options, max_side=2176) as matcher:
        found = []
        for x in (161, 2049):
            image = np.full((96, 2176), 40, np.uint8)
            image[41:70, x : x + 30] = 220
            found.append(matcher.extract(image).keypoints[:4] - (x, 41))
    corners = np.array([[0, 0], [29, 0], [0, 28], [29, 28]])
    assert np.linalg.norm(found[1][0] - corners, axis=1).min() < 3
    assert np.linalg.norm(found[1][0] - found[0], axis=1).min() < 0.1


def test_a_shrunk_image_gives_source_pixels(options):
    small = room(640, 360)
    with Matcher(**options, max_side=640) as matcher:
        direct = matcher.extract(small)
        shrunk = matcher.extract(cv2.resize(small, (1280, 720), interpolation=cv2.INTER_NEAREST))
    assert (shrunk.width, shrunk.height) == (1280, 720)
    # On a GPU each size has its own context, and two contexts do not agree to the last bit.
    assert agreement(shrunk.keypoints, direct.keypoints * 2 + 0.5, tolerance=0.25) > 0.9


@pytest.mark.parametrize("is_tall", [False, True])
def test_a_strip_keeps_enough_pixels_to_match(base, is_tall):
    strip = np.hstack([room(320, 240, seconds)[20:225] for seconds in range(8)])
    pair = strip[:-5, :-90], strip[5:, 90:]
    with Matcher(share=base) as fast:
        result = fast.match(*(image.T if is_tall else image for image in pair))
    assert (shift_errors(result, *((5, 90) if is_tall else (90, 5))) < 3).sum() > 100


@pytest.mark.parametrize(
    ("size", "fitted"),
    [((1241, 376), (320, 97)), ((2469, 205), (964, 80)), ((100, 8000), (16, 1280)), ((700, 60), (700, 60))],
)
def test_only_strips_get_more_than_max_side(size, fitted):
    assert Fit.within(*size, 320, 1, 1280).region[2:] == fitted


def test_a_mask_removes_keypoints_before_the_top_k(options, tmp_path):
    image, mask = room(480, 320), np.full((320, 480), 255, np.uint8)
    mask[:, :200] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    with Matcher(**{**options, "max_keypoints": 64}, mask=tmp_path / "mask.png") as matcher:
        features = matcher.extract(image)
        with pytest.raises(InputError, match="mask is 480x320, but the image is 320x240"):
            matcher.extract(room())
    assert len(features) == 64
    assert features.keypoints[:, 0].min() > 198.5


@pytest.mark.parametrize("size", [(2, 2), (320, 9), (15, 240)])
def test_an_image_under_16_pixels_has_no_keypoints(matcher, size):
    width, height = size
    image = room()[:height, :width]
    result = matcher.match(image, image)
    assert (len(result.features0), len(result.features1), len(result)) == (0, 0, 0)


@pytest.mark.parametrize("size", [(16, 16), (17, 33)])
def test_the_smallest_images_have_keypoints_and_none_outside(matcher, size):
    width, height = size
    images = np.random.default_rng(0).integers(0, 256, (8, height, width), np.uint8)
    matcher.configure(keypoint_threshold=0)
    keypoints = np.vstack([matcher.extract(image).keypoints for image in images])
    assert len(keypoints) > 0
    assert ((keypoints >= 0) & (keypoints <= (width - 1, height - 1))).all()


def test_the_depth_of_one_pair_changes_nothing_for_the_next(backend):
    first, near, far = map(golden_image, ("first", "near", "far"))
    with Matcher(model="builtin", backend=backend, max_keypoints=256) as matcher:
        results = [matcher.match(first, other) for other in (near, near, far, far, near)]
    assert results[0].layers != results[2].layers
    for one, twin in ((0, 1), (2, 3), (0, 4)):
        assert np.array_equal(results[one].matches, results[twin].matches)
        assert np.array_equal(results[one].scores, results[twin].scores)
