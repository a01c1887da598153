"""image_transport's compressedDepth: a header, and 16-bit samples as PNG or RVL."""

import math
import struct

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.pictures import decode_picture
from featmatch_ros.settings import check_image_size

HEADER = struct.Struct("<iff")  # the kind of compression, and the two constants of the inverse depth
RVL_SIZE = struct.Struct("<II")  # width, height
PNG_SIGNATURE = b"\x89PNG"
MAX_NIBBLES = 10  # of one number: 30 bits
MAX_RVL_BYTES = 1 << 24  # a 4K image takes about half of this
MAX_RUNS = 1 << 20
WORST_BYTES_PER_PIXEL = 4  # a sample of six nibbles, and the two lengths of its run
CHUNK = 1 << 20  # nibbles that are decoded at a time


def _numbers_of(nibbles: np.ndarray) -> tuple[np.ndarray, int]:
    """The whole numbers in these nibbles, and how many nibbles they take."""
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    if not len(ends) or lengths.max() > MAX_NIBBLES:
        raise InputError("its RVL data is damaged")
    numbers = nibbles[ends].astype(np.int32)
    for back in range(1, lengths.max()):
        longer = np.flatnonzero(lengths > back)
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
    return numbers, int(ends[-1]) + 1


def _rvl_numbers(data: bytes) -> np.ndarray:
    """The variable-length numbers of a stream.

    Little-endian 32-bit words hold eight nibbles each, highest first. A nibble carries three bits
    of a number, lowest first, and its top bit says that more follow.
    """
    octets = np.frombuffer(data, np.uint8, len(data) // 4 * 4).reshape(-1, 4)[:, ::-1].ravel()
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    parts = [np.zeros(0, np.int32)]
    while len(nibbles):
        numbers, taken = _numbers_of(nibbles[:CHUNK])
        parts.append(numbers)
        nibbles = nibbles[taken:]
    return np.concatenate(parts)


def _rvl_runs(numbers: np.ndarray, pixels: int) -> np.ndarray:
    """The lengths [N, 2] of each run of zeros and of the run of samples after it. No pair is empty."""
    runs: list[tuple[int, int]] = []
    position = 0
    while pixels > 0 and position + 2 <= len(numbers):
        zeros, samples = numbers[position : position + 2].tolist()
        if not zeros + samples:
            break
        if len(runs) == MAX_RUNS:
            raise InputError(f"its RVL data is over the limit of {MAX_RUNS} runs")
        runs.append((zeros, samples))
        position += 2 + samples
        pixels -= zeros + samples
    if pixels or not runs or position > len(numbers):
        raise InputError("its RVL data is damaged or incomplete")
    return np.array(runs)


def _decode_rvl(data: bytes) -> np.ndarray:
    """Wilson's run-length and variable-length code (ISS 2017) -> uint16 [H, W].

    It repeats: a count of zeros, a count of samples, and each sample's zigzag-coded difference
    from the one before.
    """
    if len(data) < RVL_SIZE.size:
        raise InputError("its RVL data is incomplete")
    width, height = RVL_SIZE.unpack_from(data)
    check_image_size(width, height)
    stream = data[RVL_SIZE.size :][: WORST_BYTES_PER_PIXEL * (width * height + 1)]
    if len(stream) > MAX_RVL_BYTES:
        raise InputError(f"its RVL data is over the limit of {MAX_RVL_BYTES >> 20} MiB")
    numbers = _rvl_numbers(stream)
    runs = _rvl_runs(numbers, width * height)

    second_of_pair = np.tile([False, True], len(runs))
    has_sample = np.repeat(second_of_pair, runs.ravel())
    is_difference = np.repeat(second_of_pair, np.column_stack([np.full(len(runs), 2), runs[:, 1]]).ravel())
    zigzag = numbers[: len(is_difference)][is_difference]
    samples = np.zeros(width * height, np.uint16)
    samples[has_sample] = np.cumsum(((zigzag >> 1) ^ -(zigzag & 1)).astype(np.uint16), dtype=np.uint16)
    return samples.reshape(height, width)


def _metres(quantised: np.ndarray, header: bytes) -> np.ndarray:
    """Float images travel as q = a / depth + b, with 0 for no depth."""
    _, a, b = HEADER.unpack(header) if len(header) == HEADER.size else (0, 0.0, 0.0)
    if not (0 < a < math.inf and math.isfinite(b)):
        raise InputError("its header lacks the constants that turn its samples into metres")
    with np.errstate(all="ignore"):
        depth = np.float32(a) / (quantised.astype(np.float32) - np.float32(b))
    return np.where(quantised > 0, depth, np.float32(0))


def decode_compressed_depth(label: str, data: bytes) -> np.ndarray:
    """The depth image that was sent: uint16, or float32 if `label`, the message's format, says 32FC1."""
    encoding = label.partition(";")[0].strip().lower()
    if encoding not in ("16uc1", "mono16", "32fc1"):
        raise InputError("its label must start with 16UC1 or 32FC1, or the samples' meaning is unknown")
    header = b"" if data.startswith(PNG_SIGNATURE) else data[: HEADER.size]  # some writers leave it out
    payload = data[len(header) :]
    if "rvl" in label.lower() and not payload.startswith(PNG_SIGNATURE):
        samples = _decode_rvl(payload)
    else:
        samples = decode_picture(payload, exif=False)
    return _metres(samples, header) if encoding == "32fc1" else samples
