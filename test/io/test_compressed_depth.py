import struct
from itertools import groupby
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from featmatch_ros import InputError
from featmatch_ros.io import compressed_depth
from featmatch_ros.io.encodings import decode_samples, depth_in_metres

A, B = 10100.0, -1009.0  # the transport's constants for its default range of 10 m
HEADER = struct.pack("<iff", 0, A, B)
METRES = np.array([[1.5, 0, 0.4], [9.0, 2.25, 0]])


def png(samples):
    return cv2.imencode(".png", samples)[1].tobytes()


def rvl(samples):
    numbers = [] if samples.flat[0] == 0 else [0]
    previous = 0
    for is_sample, run in groupby(samples.ravel().tolist(), bool):
        run = list(run)
        numbers.append(len(run))
        for value in run if is_sample else ():
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
    if samples.flat[-1] == 0:
        numbers.append(0)
    digits = ""
    for number in numbers:
        *more, last = (int(digit) for digit in reversed(f"{number:o}"))
        digits += "".join(f"{digit + 8:x}" for digit in more) + str(last)
    words = [int(digits[start : start + 8].ljust(8, "0"), 16) for start in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", *samples.shape[::-1], *words)


def decode(label, data):
    return decode_samples(SimpleNamespace(format=label, data=data))


@pytest.mark.parametrize(("name", "codec"), [("", png), (" png", png), (" rvl", rvl)])
@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
def test_every_form_gives_the_metres_that_were_sent(encoding, name, codec):
    samples = METRES * 1000 if encoding == "16UC1" else np.where(METRES > 0, A / METRES.clip(0.1) + B, 0)
    data = HEADER + codec(samples.round().astype(np.uint16))
    depth = depth_in_metres(decode(f"{encoding}; compressedDepth{name}", data), 0)
    assert depth == pytest.approx(METRES, abs=0.005)


def test_rvl_worked_by_hand():
    """One zero, two samples, +5 (zigzag 10, in two nibbles) and -2 (zigzag 3)."""
    data = HEADER + struct.pack("<III", 3, 1, 0x12A13000)
    assert decode("16UC1; compressedDepth rvl", data).tolist() == [[0, 5, 3]]


@given(arrays(np.uint16, (5, 7), elements=st.sampled_from([0, 0, 1, 900, 40000, 65535])))
def test_rvl_is_lossless(samples):
    assert np.array_equal(decode("16UC1; compressedDepth rvl", HEADER + rvl(samples)), samples)


@given(st.binary(max_size=60))
def test_any_rvl_data_decodes_or_is_refused(data):
    try:
        assert decode("16UC1; compressedDepth rvl", HEADER + struct.pack("<II", 4, 2) + data).shape == (2, 4)
    except InputError as error:
        assert "RVL" in str(error)


def test_without_its_header_only_millimetres_can_be_read():
    data = png(np.full((2, 2), 1500, np.uint16))
    assert decode("16UC1; compressedDepth", data).tolist() == [[1500] * 2] * 2
    with pytest.raises(InputError, match="lacks the constants"):
        decode("32FC1; compressedDepth", data)


def test_rvl_is_lossless_across_its_chunks(monkeypatch):
    monkeypatch.setattr(compressed_depth, "CHUNK", 16)
    samples = np.random.default_rng(0).choice(np.uint16([0, 1, 900, 65535]), (9, 11))
    assert np.array_equal(decode("16UC1; compressedDepth rvl", HEADER + rvl(samples)), samples)


@pytest.mark.parametrize(
    ("byte", "count", "cause"),
    [(0x00, 4096, "damaged"), (0x00, 1 << 25, "limit of 16 MiB"), (0x10, 4096, "limit of 100 runs")],
)
def test_rvl_of_empty_or_countless_runs_is_refused(monkeypatch, byte, count, cause):
    monkeypatch.setattr(compressed_depth, "MAX_RUNS", 100)
    with pytest.raises(InputError, match=cause):
        decode("16UC1; compressedDepth rvl", HEADER + struct.pack("<II", 8192, 8192) + bytes([byte]) * count)


@given(
    st.sampled_from(["16UC1; compressedDepth png", "32FC1; compressedDepth", "32FC1; compressedDepth rvl"]),
    st.binary(max_size=13),
    st.sampled_from([png, rvl]),
    st.integers(0, 100),
)
def test_any_header_and_any_cut_decodes_or_is_refused(label, header, codec, length):
    try:
        assert decode(label, header + codec((METRES * 1000).astype(np.uint16))[:length]).shape == METRES.shape
    except InputError as error:
        assert label in str(error)
