import cv2
import numpy as np
import pytest
from PIL import Image

from featmatch_ros import Camera, InputError, Matcher, Tracker
from featmatch_ros.sensors.grey import to_grey
from support.rigs import image

GREY = image(0)
RGB = np.dstack([GREY, GREY // 2, 255 - GREY])
EXPECTED = cv2.cvtColor(RGB, cv2.COLOR_RGB2GRAY)
needs_dlpack = pytest.mark.skipif(not hasattr(np, "from_dlpack"), reason="NumPy 1.21 has no DLPack")


class Tensor:
    """Shows nothing of an array but NumPy's own DLPack export."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_a_path_and_a_pil_image_give_the_grey_of_the_array(tmp_path):
    picture = Image.fromarray(RGB)
    picture.save(tmp_path / "a.png")
    for form in (tmp_path / "a.png", str(tmp_path / "a.png"), picture, picture.convert("RGBA")):
        assert np.array_equal(to_grey(form), EXPECTED)


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_a_deep_pil_image_keeps_its_range(dtype):
    scale = 1 if dtype is np.float32 else 257
    assert np.array_equal(to_grey(Image.fromarray(GREY.astype(dtype) * scale)), GREY)


@needs_dlpack
def test_a_tensor_is_rgb_with_its_channels_first_and_else_like_an_array():
    planes = RGB.transpose(2, 0, 1)
    for array in (planes, planes[None], RGB[..., ::-1].copy(), EXPECTED, EXPECTED[None, None] / 255):
        assert np.array_equal(to_grey(Tensor(array)), EXPECTED)


@needs_dlpack
def test_what_cannot_be_read_names_the_cause(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:2000])
    on_gpu = Tensor(GREY)
    on_gpu.__dlpack_device__ = lambda: (2, 0)
    with Image.open(tmp_path / "cut.png") as cut:
        for bad, cause in (
            (tmp_path / "absent.png", r"absent\.png"),
            (cut, "truncated"),
            (Image.new("I", (64, 64), 70000), "65535"),
            (on_gpu, "copy it to the host"),
            (Tensor(np.zeros((2, 3, 64, 64), np.uint8)), "shape"),
            (Tensor(np.zeros((64, 64), ">u2")), "cannot read this tensor"),
        ):
            with pytest.raises(InputError, match=cause):
                to_grey(bad)


def test_the_matcher_and_the_tracker_take_them(base, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # a quarter turn, which the calibration shows to be unwanted
    Image.fromarray(GREY).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(GREY).save(tmp_path / "a.png")
    matches = Matcher(share=base).match(tmp_path / "a.png", Image.fromarray(GREY))
    assert len(matches) > 50
    assert np.array_equal(matches.points0, matches.points1)
    height, width = GREY.shape
    camera = Camera(width, height, 300, 300, width / 2, height / 2)
    assert len(Tracker(camera, share=base).update(tmp_path / "turned.png")) > 50
