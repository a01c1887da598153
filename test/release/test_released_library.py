"""Programs written against a release keep working, and so do their pickles and stored files."""

import ast
import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pytest

import featmatch_ros
from featmatch_ros import Features, Matcher, Odometry, Places, Tracker
from tools.release import library, messages, sample
from tools.release.compare import breaks


@pytest.fixture
def pickled(record):
    return pickle.loads((record / "results.pickle").read_bytes())


def test_names_signatures_fields_modules_and_options(promised):
    assert breaks(promised["library"], library.describe_library()) == []


def test_message_fields(promised):
    assert breaks(promised["messages"], messages.describe_messages()) == []


def test_results_keep_their_attributes_and_array_types(promised, recording):
    assert breaks(promised["results"], library.describe_results(library.make_results(recording))) == []


@pytest.mark.parametrize("kind", [Matcher, Tracker])
def test_every_released_option_is_a_keyword(promised, kind):
    released = promised["library"]["options"]
    defaults = {name: ast.literal_eval(option["default"]) for name, option in released.items()}
    with kind(**defaults | sample.OPTIONS) as made:
        made.configure(**{name: defaults[name] for name in released if "live" in released[name]})
        assert made.settings.max_keypoints == sample.OPTIONS["max_keypoints"]
        assert kind(share=made).settings == made.settings


def test_pickles_load_with_every_field_of_today(promised, pickled):
    assert {type(each) for each in pickled.values()} == {getattr(featmatch_ros, name) for name in pickled}
    expected = {name: promised["results"][name] for name in pickled}
    assert breaks(expected, library.describe_results(pickled)) == []
    for each in filter(dataclasses.is_dataclass, pickled.values()):
        # Unpickling skips __init__, so a new field needs a plain default, or a __setstate__.
        assert [spec.name for spec in dataclasses.fields(each) if not hasattr(each, spec.name)] == []
        assert repr(pickle.loads(pickle.dumps(dataclasses.replace(each)))) == repr(each)


def test_unpickled_objects_can_be_used(pickled):
    camera, tracks = pickled["Camera"], pickled["Tracks"]
    assert np.allclose(camera.undistort(tracks.points), tracks.undistorted, atol=1e-5)
    assert np.allclose(camera.project(tracks.undistorted), tracks.points, atol=1e-3)
    assert np.allclose(Odometry().update(tracks).transform, np.eye(4))


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*/places.npz")), ids=lambda p: p.parent.name
)
def test_stored_features_and_places_are_found_again(path):
    later = sample.stereo_pair(1)[0]
    with Matcher(**sample.OPTIONS) as matcher:
        found = Places.load(path, matcher).find(later)
        matches = matcher.match(Features.load(path.with_name("features.npz")), later)
    assert {place.name for place in found} == set(sample.PLACE_NAMES)
    for each in (matches, found[0].matches):
        assert len(each) > 40
        assert np.median(each.points0 - each.points1, axis=0) == pytest.approx((sample.STEP, 0), abs=0.5)
