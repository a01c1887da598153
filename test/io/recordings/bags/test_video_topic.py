from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import compressed, values, write_bag


def golomb(number):
    return f"{number + 1:b}".zfill(2 * (number + 1).bit_length() - 1)


def aligned(bits):
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8, "big")


def golombs(*numbers):
    return "".join(map(golomb, numbers))


# An H.264 stream of one 16x16 macroblock that is stored uncompressed.
START = b"\0\0\0\1"
SEQUENCE = START + b"\x67\x42\x00\x0a" + aligned(golombs(0, 0, 2, 1) + "0" + golombs(0, 0) + "1100" + "1")
PICTURE = (
    START + b"\x68" + aligned(golombs(0, 0) + "00" + golombs(0, 0, 0) + "000" + golombs(0, 0, 0) + "0001")
)


def keyframe(index, luma):
    header = golombs(0, 7, 0) + "0000" + golomb(index) + "00" + golombs(0, 25)
    return START + b"\x65" + aligned(header) + bytes([luma] * 256 + [128] * 128) + b"\x80"


def test_h264_is_decoded_from_its_first_parameter_set_with_the_right_stamps(tmp_path):
    packets = [keyframe(0, 30), SEQUENCE + PICTURE, keyframe(1, 16), keyframe(2, 126), keyframe(3, 235)]
    entries = [("/video", compressed("h264", packet, 10 * n)) for n, packet in enumerate(packets)]
    stamps, greys = zip(*values(open_recording(write_bag(tmp_path / "bag", entries))), strict=True)
    assert stamps == tuple(START_NS + n * 10**7 for n in (2, 3, 4))
    assert greys == pytest.approx((0, 128, 255), abs=3)


def test_a_picture_that_is_shown_before_the_first_keyframe_shifts_no_stamp(tmp_path):
    undecodable = START + b"\x01" + aligned(golombs(0, 6, 9) + "1")  # a B slice of an unknown parameter set
    packets = {20: SEQUENCE + PICTURE + keyframe(0, 16), 10: undecodable, 30: keyframe(1, 235)}
    entries = [("/video", compressed("h264", packet, ms)) for ms, packet in packets.items()]
    stamps = [stamp for stamp, _ in values(open_recording(write_bag(tmp_path / "bag", entries)))]
    assert stamps == [START_NS + 2 * 10**7, START_NS + 3 * 10**7]


@pytest.mark.parametrize(("label", "cause"), [("h264", "no keyframe"), ("av1", "image_transport republish")])
def test_video_that_cannot_be_decoded_says_what_to_do(tmp_path, label, cause):
    bag = write_bag(tmp_path / "bag", [("/video", compressed(label, keyframe(0, 30)))])
    with pytest.raises(InputError, match=cause):
        values(open_recording(bag))


def test_a_picture_that_cannot_be_decoded_shifts_no_later_stamp(tmp_path, caplog):
    undecodable = START + b"\x01" + aligned(golombs(0, 5, 9) + "1")
    packets = [SEQUENCE + PICTURE + keyframe(0, 16), undecodable, keyframe(1, 235)]
    entries = [("/video", compressed("h264", packet, 10 * n)) for n, packet in enumerate(packets)]
    stamps, greys = zip(*values(open_recording(write_bag(tmp_path / "bag", entries))), strict=True)
    assert stamps == (START_NS, START_NS + 2 * 10**7)
    assert greys == pytest.approx((0, 255), abs=3)
    assert "only 2 of the 3" in caplog.text


def encoded(pictures, encoder, settings):
    """The index and the packet of each picture, in the order of sending."""
    context = av.CodecContext.create(encoder, "w")
    context.width = context.height = 64
    context.pix_fmt, context.time_base = "yuv420p", Fraction(1, 100)
    context.options = {f"{encoder[3:]}-params": f"qp=10:scenecut=0:{settings}"}
    frames = [av.VideoFrame.from_ndarray(each, "gray").reformat(format="yuv420p") for each in pictures]
    for index, frame in enumerate(frames):
        frame.pts = index
    return [(packet.pts, bytes(packet)) for frame in (*frames, None) for packet in context.encode(frame)]


@pytest.mark.parametrize(
    ("encoder", "settings", "kept_share"),
    [
        ("libx264", "keyint=24:bframes=0", 0),
        ("libx264", "keyint=24:bframes=0", 0.5),
        ("libx264", "keyint=24:bframes=2:b-adapt=0:cqm=jvt", 0),
        ("libx264", "keyint=24:bframes=0:cqm4=8,9,30,11,12,13,4,15,16,17,18,19,20,21,21,21", 0),
        ("libx264", "keyint=8:bframes=0:intra-refresh=1", 0),
        ("libx265", "keyint=24:bframes=0:pools=none:log-level=none", 0),
    ],
)
def test_no_picture_that_rests_on_a_lost_or_damaged_one_is_given(tmp_path, encoder, settings, kept_share):
    wall = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (64, 160), np.uint8), (0, 0), 1.2)
    pictures = [wall[:, 3 * index :][:, :64].copy() for index in range(30)]
    packets = encoded(pictures, encoder, settings)

    def indices(name, packets):
        entries = [("/video", compressed(encoder, data, 10 * index)) for index, data in packets if data]
        shown = {
            (frame.stamp_ns - START_NS) // 10**7: frame.images[0].astype(int)
            for frame in open_recording(write_bag(tmp_path / name, entries)).frames()
        }
        assert max(np.abs(image - pictures[index]).mean() for index, image in shown.items()) < 3
        return set(shown)

    assert indices("whole", packets) == set(range(30))
    index, data = packets[4]
    packets[4] = index, data[: int(kept_share * len(data))]
    assert indices("lossy", packets) >= {0, 1, 2, 3, *range(24, 30)}
