import io
import tracemalloc

import cv2
import numpy as np
import PIL
import pytest
from PIL import Image

from featmatch_ros import InputError
from featmatch_ros.pictures import ORIENTATION, decode_picture

DEEP = np.random.default_rng(0).integers(0, 65536, (20, 30, 3), np.uint16)
COLOUR = (DEEP >> 8).astype(np.uint8)
ALL_NETPBM = pytest.mark.skipif(
    PIL.__version__.startswith(("9.0.", "9.1.")), reason="this Pillow refuses plain and 16-bit colour Netpbm"
)


def encoded(image, suffix):
    return cv2.imencode(suffix, image)[1].tobytes()


def with_orientation(image, orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", exif=exif)
    return file.getvalue()


@pytest.mark.parametrize("suffix", [".png", ".tif", pytest.param(".pnm", marks=ALL_NETPBM)])
@pytest.mark.parametrize(
    "image", [DEEP, DEEP[..., 0], COLOUR, COLOUR[..., 0]], ids=lambda i: f"{i.dtype}{i.shape}"
)
def test_lossless_formats_keep_every_bit(image, suffix):
    decoded = decode_picture(encoded(image, suffix))
    assert decoded.dtype == image.dtype
    assert np.array_equal(decoded, image)


@pytest.mark.parametrize(
    "data", [b"P5 2 1 4095\n\x05\xdc\x00\x07", pytest.param(b"P2 2 1 4095\n1500 7\n", marks=ALL_NETPBM)]
)
def test_a_depth_pgm_is_not_stretched_by_its_maximum(data):
    assert decode_picture(data).tolist() == [[1500, 7]]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_gives_what_opencv_shows(orientation):
    data = with_orientation(COLOUR[..., 0], orientation)
    shown = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert np.abs(decode_picture(data).astype(int) - shown).max() <= 1


def test_a_picture_that_is_calibrated_as_stored_is_not_turned():
    data = with_orientation(COLOUR, 6)
    assert decode_picture(data, stored_size=(20, 30)).shape == (30, 20, 3)
    assert decode_picture(data, stored_size=(30, 20)).shape == (20, 30, 3)


def test_bytes_after_the_end_of_a_jpeg_are_ignored():
    data = encoded(COLOUR, ".jpg")
    assert np.array_equal(decode_picture(data + b"\xff\xda\0\1"), decode_picture(data))


@pytest.mark.parametrize("offset", [-4, 40], ids=["length", "pixels"])
def test_a_png_with_one_damaged_byte_is_refused_in_little_memory(offset):
    data = bytearray(encoded(COLOUR, ".png"))
    data[data.index(b"IDAT") + offset] ^= 0x7F
    tracemalloc.start()
    with pytest.raises(InputError, match="damaged or incomplete PNG"):
        decode_picture(bytes(data))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7
