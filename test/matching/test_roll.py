"""Matching and places with a camera that is turned about its axis."""

import cv2
import numpy as np
import pytest

from featmatch_ros import Matcher, Places
from featmatch_ros.matching.networks import Networks
from featmatch_ros.matching.roll import Turn
from support.images import golden_image, room, shifted


def rolled(degrees):
    """The room, and the matrix [2, 3] that takes the upright image's pixels there."""
    matrix = cv2.getRotationMatrix2D((159.5, 119.5), degrees, 1)
    return cv2.warpAffine(room(), matrix, (320, 240)), matrix


def errors(points0, points1, matrix):
    return np.hypot(*(points0 @ matrix[:, :2].T + matrix[:, 2] - points1).T)


@pytest.mark.parametrize("degrees", [45, 90, 135, 180, 240, 300])
def test_a_rolled_image_is_matched_in_its_own_pixels(matcher, degrees):
    image, matrix = rolled(degrees)
    result = matcher.match(room(), image)
    off = errors(result.points0, result.points1, matrix)
    assert (off < 3).sum() > 130
    assert np.median(off) < 0.5
    assert (result.features1.width, result.features1.height) == (320, 240)


def test_stored_features_stay_and_the_image_beside_them_is_turned(matcher):
    image, matrix = rolled(120)
    stored = matcher.extract(image)
    result = matcher.match(room(), stored)
    assert np.array_equal(result.keypoints1, stored.keypoints)
    assert (errors(result.points0, result.points1, matrix) < 3).sum() > 130


def test_an_upright_pair_is_extracted_once_and_so_is_any_without_any_roll(matcher, monkeypatch):
    calls = []
    extract = Networks.extract
    monkeypatch.setattr(Networks, "extract", lambda *given: calls.append(extract(*given)))
    assert len(matcher.match(*shifted(320, 240, 13, 6))) > 130
    assert len(matcher.match(room(), rolled(180)[0], any_roll=False)) < 70
    assert len(calls) == 4


def test_unrelated_images_keep_their_upright_result(matcher):
    pair = room(), golden_image("first")[::-1]
    assert np.array_equal(matcher.match(*pair).matches, matcher.match(*pair, any_roll=False).matches)


def test_the_mask_turns_with_the_image_and_is_upright_again_afterwards(matcher, tmp_path):
    mask = np.full((240, 320), 255, np.uint8)
    mask[:, :80] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    with Matcher(share=matcher, mask=tmp_path / "mask.png") as masked:
        result = masked.match(room(), rolled(110)[0])
        assert len(result) > 80
        assert result.keypoints1[:, 0].min() > 78
        assert min(masked.push(room()).keypoints1[:, 0].min() for _ in range(2)) > 78


def test_a_quarter_turn_is_exact():
    assert np.array_equal(Turn((320, 240), -90).image(room()), np.rot90(room()))


@pytest.mark.parametrize("degrees", [50, 135, 270])
def test_a_place_is_found_by_a_rolled_camera(matcher, degrees):
    places = Places(matcher)
    places.add("other", golden_image("first")[::-1])
    places.add("room", room())
    image, matrix = rolled(degrees)
    (place,) = places.find(image, shortlist=1)
    assert place.name == "room"
    assert (errors(place.matches.points0, place.matches.points1, matrix) < 3).sum() > 130
