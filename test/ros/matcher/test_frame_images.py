import numpy as np
import pytest

from featmatch_ros.io.encodings import EIGHT_BIT_COLOUR
from featmatch_ros.ros.matcher.frame_images import Bundle, decode_frame
from featmatch_ros.ros.messages import image_message
from featmatch_ros.ros.node_settings import MatcherSettings
from featmatch_ros.sensors.colour import grey_on_host
from support.encoded import decode_grey, encode
from tools.probe import header


def decoded(mask, width=64, age=0, **settings):
    image, mask = (
        image_message(header(1), np.zeros((48, width), np.uint8)),
        image_message(header(1 - age), mask),
    )
    return decode_frame(Bundle(0, image, mask=mask), MatcherSettings(**settings), for_tracks=True)


@pytest.mark.parametrize(
    ("shape", "side_by_side"), [((24, 32), False), ((24, 32, 3), True), ((24, 64), True)]
)
def test_a_mask_is_scaled_to_the_left_image(shape, side_by_side):
    mask = np.ones(shape, np.uint8)
    mask[:6, :8] = 0
    expected = np.full((48, 64), 255)
    expected[:12, :16] = 0
    assert np.array_equal(
        decoded(mask, 128 if side_by_side else 64, side_by_side=side_by_side).mask, expected
    )


@pytest.mark.parametrize(("age", "margin"), [(0.004, 0), (0.25, 4), (0.5, 8)])
def test_what_an_earlier_frames_mask_hides_grows_with_its_age(age, margin):
    mask = np.ones((24, 32), np.uint8)
    mask[:6, :8] = 0
    expected = np.full((48, 64), 255)
    expected[: 12 + margin, : 16 + margin] = 0
    assert np.array_equal(decoded(mask, age=age).mask, expected)


def test_a_mask_of_another_shape_is_named_and_does_not_cost_the_frame():
    images = decoded(np.ones((64, 64), np.uint8))
    assert images.mask is None
    assert "it is 64x64, which is not the shape of the 64x48 image" in images.problems["mask"]


@pytest.mark.parametrize("side_by_side", [False, True])
@pytest.mark.parametrize("encoding", ["mono8", *EIGHT_BIT_COLOUR])
def test_eight_bit_images_reach_the_tracker_as_views_of_the_message(encoding, side_by_side):
    message = encode(np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8), encoding, padding=5)
    images = decode_frame(Bundle(0, message), MatcherSettings(side_by_side=side_by_side), for_tracks=True)
    views = [images.left, images.right] if side_by_side else [images.left]
    assert np.array_equal(np.hstack([grey_on_host(view) for view in views]), decode_grey(message))
    if not (side_by_side and "bayer" in encoding):
        memory = np.frombuffer(message.data, np.uint8)
        assert all(np.shares_memory(getattr(view, "samples", view), memory) for view in views)
