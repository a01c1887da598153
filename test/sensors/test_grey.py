import numpy as np
import pytest

from featmatch_ros import Tracker
from featmatch_ros.sensors.colour import Colour, Layout
from featmatch_ros.sensors.grey import GreyConverter, is_flat, to_grey
from support.rigs import image

GREY = image(0)


def scaled(low, high, grey=GREY):
    return np.rint(low + grey / 255 * (high - low)).astype(np.uint16)


def difference(a, b):
    return np.abs(a.astype(int) - b)


@pytest.mark.parametrize(("clean", "hot"), [(scaled(0, 1023), 65535), (GREY / 255, 1.001), (GREY / 255, 200)])
def test_a_glint_does_not_set_the_range(clean, hot):
    spoilt = clean.copy()
    spoilt[:4, :4] = hot
    assert difference(to_grey(spoilt), GREY)[4:].max() <= 1
    assert (to_grey(spoilt)[:4, :4] == 255).all()


def test_a_peak_that_crosses_a_bit_depth_does_not_flicker():
    convert = GreyConverter()
    peak = np.percentile(GREY, 99)
    greys = [convert(scaled(0, top * 255 / peak)) for top in (1000, 1050, 1000, 1060, 990)]
    assert np.abs(np.diff([grey.mean() for grey in greys])).max() < 15  # the scene itself changes by 10


def test_a_narrow_range_is_stretched_and_follows_a_drift():
    convert = GreyConverter()
    greys = [convert(scaled(29100 + 10 * n, 29600 + 10 * n)) for n in range(300)]
    assert min(grey.std() for grey in greys) > 0.25 * GREY.std()
    assert np.abs(np.diff([grey.mean() for grey in greys])).max() < 8


def test_black_frames_leave_the_range_as_it_is():
    convert, black = GreyConverter(), np.zeros(GREY.shape, np.uint16)
    for frame in (black, scaled(0, 4095), *[black] * 50):
        convert(frame)
    assert difference(convert(scaled(0, 4095)), GREY).max() <= 1


def test_bit_depth_fixes_the_range():
    assert difference(to_grey(scaled(0, 1023), 12), GREY // 4).max() <= 1


def test_thermal_images_are_tracked(base):
    tracker = Tracker(share=base)
    *_, last = (tracker.update(scaled(29100, 29600, image(n))) for n in range(3))
    assert (last.ages == 2).sum() > 90


def test_a_mosaic_of_one_colour_is_flat_until_any_row_has_texture():
    mosaic = np.tile(np.uint8([[200, 90], [90, 10]]), (20, 30))
    assert is_flat(Colour(mosaic, Layout.RGGB))
    mosaic[3, 7] = 255
    assert not is_flat(Colour(mosaic, Layout.RGGB))
