from dataclasses import replace

import numpy as np
import pytest

from featmatch_ros import Features, InputError, Matches, Places
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.places.signature import Signatures, similarities, square_length
from featmatch_ros.places.verify import verified
from support.images import golden_image

CAMERA = scene.stereo_rig(320, 240)[0]


def pose(degrees, sideways=0.0):
    return rigid(np.radians([0.0, degrees, 0.0]), np.array([sideways, 0.0, 0.0]))


@pytest.fixture(scope="module")
def walls(matcher):
    """The room's features in three directions, by degrees."""
    return {yaw: matcher.extract(scene.render(CAMERA, pose(yaw))[0]) for yaw in (0, 90, 270)}


@pytest.fixture
def places(matcher, walls):
    filled = Places(matcher, capacity=4)
    for yaw, features in walls.items():
        filled.add(yaw, features)
    return filled


def names(found):
    return [place.name for place in found]


def noise(like, seed):
    descriptors = np.random.default_rng(seed).standard_normal(like.descriptors.shape)
    return replace(like, descriptors=descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True))


def test_places_are_found_from_another_viewpoint_best_first_with_true_matches(places):
    places.add("oblique", scene.render(CAMERA, pose(25))[0])
    found = places.find(scene.render(CAMERA, pose(5, 0.2))[0])
    assert names(found) == [0, "oblique"]
    matches = found[0].matches
    expected = scene.transfer(matches.points0, CAMERA, pose(0), pose(5, 0.2))
    assert np.mean(np.linalg.norm(expected - matches.points1, axis=1) < 3) > 0.9


def test_a_stranger_a_blank_and_an_empty_store_find_nothing(places, matcher, walls):
    blank = np.zeros((240, 320), np.uint8)
    places.add("blank", blank)
    assert places.find(golden_image("first")[::-1], shortlist=4) == []
    assert places.find(blank, shortlist=4) == []
    assert Places(matcher).find(walls[0]) == []


def test_the_shortlist_picks_the_place_out_of_many(matcher, walls):
    places = Places(matcher)
    for seed in range(50):
        places.add(f"noise {seed}", noise(walls[0], seed))
    for yaw, features in walls.items():
        places.add(yaw, features)
    for yaw in walls:
        assert names(places.find(scene.render(CAMERA, pose(yaw + 10, 0.2))[0], shortlist=1)) == [yaw]


def test_similarity_is_the_cosine_of_the_signatures_and_0_for_an_empty_one(walls):
    signature_of = Signatures(walls[0].descriptors.shape[1])
    sets = walls[0].descriptors, walls[0].descriptors[:40], walls[90].descriptors, walls[0].descriptors[:0]
    signatures = np.array([signature_of(descriptors) for descriptors in sets])
    vectors = signatures[:3] - 128.0
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = similarities(signatures, np.array([square_length(each) for each in signatures]), signatures[0])
    assert found == pytest.approx([*(vectors @ vectors[0]), 0], abs=1e-5)


def test_skipped_places_do_not_use_up_the_shortlist(places, walls):
    places.add("again", walls[90])
    assert names(places.find(walls[90], shortlist=1, skip=lambda name: name == 90)) == ["again"]
    assert names(places.find(walls[90], shortlist=1, skip=lambda name: name == "again")) == [90]


def test_a_name_is_replaced_and_the_oldest_with_a_number_makes_way(places, walls, caplog):
    places.add(0, walls[90])
    places.add("fourth", walls[270])
    places.add("new", walls[0])
    assert places.names == [270, 0, "fourth", "new"]
    assert names(places.find(walls[90], shortlist=1)) == [0]
    assert names(places.find(walls[0], shortlist=1)) == ["new"]
    for number in (1, 2, 3):
        places.add(number, walls[0])
    assert places.names == ["fourth", "new", 2, 3]
    assert caplog.text.count("the store is full at 4 places") == 1


def test_a_refusal_changes_nothing(places, matcher, walls):
    with pytest.raises(InputError, match="extractor aliked"):
        places.add(0, replace(walls[0], extractor="aliked"))
    with pytest.raises(InputError, match="name"):
        places.add(1.5, walls[0])
    with pytest.raises(InputError, match="capacity"):
        Places(matcher, capacity=0)
    assert places.names == list(walls)


def test_a_loaded_store_gives_the_same_answers(places, matcher, walls, tmp_path):
    places.add("7", walls[90])
    places.add("007 Küche\0", walls[0])
    places.save(tmp_path / "map")
    loaded = Places.load(tmp_path / "map", matcher)
    assert (loaded.names, loaded.capacity) == ([90, 270, "7", "007 Küche\0"], 4)
    before, after = (store.find(walls[0], shortlist=1)[0] for store in (places, loaded))
    assert after.name == before.name
    assert np.array_equal(after.matches.points0, before.matches.points0)


def test_a_damaged_store_a_foreign_one_and_one_too_large_are_refused(places, matcher, tmp_path):
    path = tmp_path / "map.npz"
    places.save(path)
    with pytest.raises(InputError, match="3 places, but the capacity is 2"):
        Places.load(path, matcher, capacity=2)
    with np.load(path) as file:
        np.savez(tmp_path / "other.npz", **{**file, "extractor": "builtin:0123456789ab"})
    with pytest.raises(InputError, match=r"other\.npz.*builtin:0123456789ab"):
        Places.load(tmp_path / "other.npz", matcher)
    data = bytearray(path.read_bytes())
    data[data.index(b"1/descriptors") + 1000] ^= 1
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"map\.npz.*damaged"):
        Places.load(path, matcher)


def test_a_save_that_fails_leaves_the_old_file(places, matcher, walls, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    places.save(tmp_path / "map")
    places.add("new", walls[0])
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(InputError, match="No space"):
        places.save(tmp_path / "map")
    assert Places.load(tmp_path / "map", matcher).names == list(walls)


def matches_of(points0, points1, score):
    count = len(points0)
    sides = (Features(320, 240, points.astype(np.float32), np.ones(count)) for points in (points0, points1))
    return Matches(*sides, np.arange(count).repeat(2).reshape(-1, 2), np.full(count, score), 1)


def test_verification_needs_both_geometry_and_confidence():
    points, scattered = np.random.default_rng(0).uniform(20, 220, (2, 100, 2))
    moved = scene.transfer(points, CAMERA, pose(0), pose(5, 0.3))
    assert verified(matches_of(points, scattered, 0.9)) is None
    assert verified(matches_of(points, moved, 0.3)) is None
    assert len(verified(matches_of(points, points, 0.9))) == 100  # no parallax at all
    kept = verified(matches_of(points, np.vstack([moved[:70], scattered[70:]]), 0.9)).matches[:, 0]
    assert (kept < 70).sum() >= 68
    assert (kept >= 70).sum() <= 3


@pytest.mark.parametrize("unknown", ["", "builtin"])
def test_features_of_unknown_weights_stay_marked_as_unknown(matcher, walls, tmp_path, unknown):
    places = Places(matcher)
    places.add("known", walls[0])
    places.add("unknown", replace(walls[90], extractor=unknown))
    places.save(tmp_path / "places.npz")
    assert np.load(tmp_path / "places.npz")["extractor"] == unknown
    loaded = Places.load(tmp_path / "places.npz", matcher)
    found = [loaded.find(walls[yaw])[0].matches.features0.extractor for yaw in (0, 90)]
    assert found == [matcher.extractor, unknown]
