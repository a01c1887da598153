import struct
import tracemalloc
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featmatch_ros import InputError
from featmatch_ros.io.encodings import decode_samples, depth_in_metres
from support.encoded import BAYER, PLAIN, YUV, compress, decode_grey, encode, tinted
from support.images import room

COLOUR = tinted(room())
GREY = cv2.cvtColor(COLOUR, cv2.COLOR_BGR2GRAY)


def difference(message):
    return np.abs(decode_grey(message).astype(int) - GREY)


@pytest.mark.parametrize("encoding", PLAIN + YUV)
@given(padding=st.integers(0, 9), big_endian=st.booleans(), bits=st.sampled_from([10, 12, 14, 16]))
def test_every_encoding_gives_the_grey_image(encoding, padding, big_endian, bits):
    assert difference(encode(COLOUR, encoding, padding, big_endian, bits)).max() <= 1


@pytest.mark.parametrize("encoding", BAYER)
def test_bayer_patterns_leave_no_mosaic(encoding):
    flat = np.full((32, 48, 3), (20, 120, 240), np.uint8)
    assert np.abs(decode_grey(encode(flat, encoding, 3, True)).astype(int) - 144).max() <= 1
    assert difference(encode(COLOUR, encoding)).mean() < 2


@pytest.mark.parametrize("encoding", BAYER)
def test_bayer_is_exact_to_rounding_where_the_mosaic_loses_nothing(encoding):
    smooth = cv2.GaussianBlur(COLOUR, (0, 0), 6)
    error = decode_grey(encode(smooth, encoding)).astype(int) - cv2.cvtColor(smooth, cv2.COLOR_BGR2GRAY)
    allowed = 2 if cv2.__version__.startswith("4.") else 1  # 4.5 is up to a level darker
    assert np.abs(error[1:-1, 1:-1]).max() <= allowed


def test_nv12_whose_height_or_step_counts_the_chroma():
    tall, wide = encode(COLOUR, "nv12"), encode(COLOUR, "nv12")
    tall.height, wide.step = tall.height * 3 // 2, wide.step * 3 // 2
    assert difference(tall).max() == difference(wide).max() == 0


@pytest.mark.parametrize(
    ("image", "suffix", "label"),
    [
        (COLOUR, ".png", "jpeg"),
        (COLOUR, ".jpg", "mono8; png compressed "),
        (GREY, ".jpg", "rgb8; jpeg compressed bgr8"),
        (GREY.astype(np.uint16) * 257, ".png", "16UC1; png compressed "),
        (
            np.frombuffer(encode(COLOUR, "bayer_gbrg8").data, np.uint8).reshape(GREY.shape),
            ".png",
            "bayer_gbrg8; png",
        ),
    ],
)
def test_the_decoded_image_beats_its_label(image, suffix, label):
    assert difference(compress(image, suffix, label)).mean() < 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": bytes(320 * 239)}, "needs 76800 bytes, but has 76480"),
        ({"step": 0}, "step of at least 320"),
        ({"width": 0}, "no pixels"),
        ({"encoding": "h264"}, "'h264'"),
        ({"width": 100000, "height": 100000}, "over the limit"),
    ],
)
def test_a_bad_image_names_its_fault(change, cause):
    with pytest.raises(InputError, match=cause):
        decode_grey(SimpleNamespace(**vars(encode(COLOUR, "mono8")) | change))


@pytest.mark.parametrize("side", [12000, 60000])
def test_a_compressed_image_that_claims_a_huge_size_is_refused_unread(side):
    message = compress(GREY, ".png", "png")
    header = b"IHDR" + struct.pack(">II", side, side) + message.data[24:29]
    message.data = message.data[:12] + header + struct.pack(">I", zlib.crc32(header)) + message.data[33:]
    tracemalloc.start()
    with pytest.raises(InputError, match="over the limit"):
        decode_grey(message)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


@given(
    encoding=st.sampled_from([*PLAIN, *YUV, *BAYER, "32FC1", "64FC3", "", "8SC2"]),
    sizes=st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 80)),
    big_endian=st.booleans(),
    data=st.binary(max_size=800),
)
def test_any_message_decodes_or_is_refused(encoding, sizes, big_endian, data):
    width, height, step = sizes
    message = SimpleNamespace(
        width=width, height=height, step=step, encoding=encoding, is_bigendian=big_endian, data=data
    )
    try:
        grey = decode_grey(message)
    except InputError:
        return
    assert (grey.dtype, grey.ndim, grey.shape[1]) == (np.uint8, 2, width)


@given(suffix=st.sampled_from([".jpg", ".png"]), share=st.floats(0, 0.95))
def test_a_compressed_image_cut_short_is_refused(suffix, share):
    message = compress(GREY, suffix, "")
    message.data = message.data[: int(share * len(message.data))]
    with pytest.raises(InputError):
        decode_grey(message)


def test_depth_is_millimetres_in_integers_and_metres_in_floats():
    def metres(samples, encoding, scale=0):
        message = SimpleNamespace(
            width=2, height=1, step=samples.nbytes, encoding=encoding, is_bigendian=0, data=samples.tobytes()
        )
        return depth_in_metres(decode_samples(message), scale)[0].tolist()

    assert metres(np.array([1500, 0], "<u2"), "16UC1") == pytest.approx([1.5, 0])
    assert metres(np.array([1500, 0], "<u2"), "mono16", 5000) == pytest.approx([0.3, 0])
    assert metres(np.array([1.5, 2], "<f4"), "32FC1") == [1.5, 2]
    with pytest.raises(InputError, match="16 bits or floats"):
        metres(np.array([1, 2], "u1"), "mono8")


def test_a_video_packet_says_how_to_republish_it():
    with pytest.raises(InputError, match="image_transport republish"):
        decode_grey(SimpleNamespace(format="h264", data=b"\0\0\0\1\x09\x10"))
