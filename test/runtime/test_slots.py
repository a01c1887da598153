"""Slots, on every backend."""

from contextlib import closing

import cv2
import numpy as np
import pytest

from featmatch_ros import InputError, Settings
from featmatch_ros.runtime.loader import open_pipeline
from featmatch_ros.sensors.colour import TO_GREY, Colour, Layout
from support.images import room, shifted


@pytest.fixture(scope="module")
def pipeline(backend):
    options = {"model": "builtin", "backend": backend, "layers": 1, "max_keypoints": 200, "max_side": 256}
    with closing(open_pipeline(Settings().updated(options)).pipeline) as opened:
        yield opened


def extracted(pipeline, image, **options):
    slot = pipeline.new_slot(**options)
    pipeline.extract(slot, image, -1)
    return slot


@pytest.mark.parametrize("size", [(240, 160), (400, 250)])  # the second is shrunk
def test_a_slot_filled_from_stored_features_matches_as_the_extracted_one(pipeline, size):
    first, second = (extracted(pipeline, image) for image in shifted(*size, 9, 5))
    keypoints, scores = pipeline.keypoints(first)
    filled = pipeline.new_slot()
    pipeline.fill(filled, size, keypoints, scores, pipeline.descriptors(first))
    expected, found = pipeline.match(first, second), pipeline.match(filled, second)
    assert (expected.scores > 0.1).sum() > 50
    assert found.scores == pytest.approx(expected.scores, abs=0.01)
    assert np.array_equal(found.matches[expected.scores > 0.1], expected.matches[expected.scores > 0.1])
    assert pipeline.keypoints(filled)[0] == pytest.approx(keypoints, abs=1e-3)


def test_filling_takes_the_best_that_fit_and_refuses_another_extractors_descriptors(pipeline):
    slot = pipeline.new_slot()
    keypoints, scores = np.arange(600).reshape(300, 2) / 4, np.linspace(1, 0, 300)
    pipeline.fill(slot, (200, 200), keypoints, scores, np.ones((300, pipeline.descriptor_size)))
    assert np.array_equal(pipeline.keypoints(slot)[0], keypoints[:200])
    with pytest.raises(InputError, match=rf"\[N, {pipeline.descriptor_size}\].*\(300, 5\)"):
        pipeline.fill(slot, (200, 200), keypoints, scores, np.ones((300, 5)))


def test_a_slot_keeps_its_own_image_if_asked_to(pipeline):
    slot = pipeline.new_slot(keeps_image=True)
    for image in (room(240, 160), room(401, 251), room(240, 160, 1), room()[:9]):
        pipeline.extract(slot, image, -1)
        other = extracted(pipeline, 255 - image)
        assert np.array_equal(pipeline.image(slot), image)
        assert pipeline.image(other) is None


@pytest.mark.parametrize(
    ("layout", "channels"),
    [
        (Layout.BGR, (3,)),
        (Layout.BGR, (4,)),
        (Layout.RGB, (3,)),
        *((mosaic, ()) for mosaic in list(Layout)[3:]),
    ],
)
def test_colour_and_mosaics_become_opencvs_grey_within_a_level(pipeline, layout, channels):
    padded = np.random.default_rng(0).integers(0, 256, (61, 90, *channels), np.uint8)
    colour = Colour(padded[:, :83], layout)
    slot = extracted(pipeline, colour, keeps_image=True)
    grey = pipeline.image(slot)
    assert np.abs(grey.astype(int) - cv2.cvtColor(colour.samples.copy(), TO_GREY[layout])).max() <= 1
    assert np.array_equal(pipeline.keypoints(slot)[0], pipeline.keypoints(extracted(pipeline, grey))[0])


def test_a_mask_can_change_between_images(pipeline):
    image, left_half = room(240, 160), np.uint8(np.tile(np.arange(240) < 120, (160, 1)))
    slot = pipeline.new_slot()
    ranges = []
    for mask in (left_half, 1 - left_half, None):
        pipeline.set_mask(slot, mask)
        pipeline.extract(slot, image, -1)
        x = pipeline.keypoints(slot)[0][:, 0]
        ranges.append((x.min() < 118, x.max() > 122))
    assert ranges == [(True, False), (False, True), (True, True)]


def test_a_freed_slot_is_refused_and_the_others_go_on(pipeline):
    kept, freed = (extracted(pipeline, image) for image in shifted(240, 160, 9, 5))
    pipeline.free_slot(freed)
    pipeline.free_slot(freed)
    with pytest.raises(InputError, match="has been freed"):
        pipeline.extract(freed, room(240, 160), -1)
    with pytest.raises(InputError, match="has been freed"):
        pipeline.match(kept, freed)
    assert (pipeline.match(kept, kept).scores > 0.1).sum() > 50
