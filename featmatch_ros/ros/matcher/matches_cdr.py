"""The `Matches` message, serialised by hand, because every frame waits for it.

With 835 matches on an AMD EPYC, and the caches as cold as they are after a frame, this takes 0.17 ms.
Filling in rclpy's message and serialising that takes 0.37 ms. With warm caches: 0.018 against 0.064 ms.

CDR holds the fields in the order of Matches.msg, each aligned to its own size, counted from the end of the
first four bytes. A string is its length, its bytes and a NUL; an array is its length and its entries.
"""

import struct

import numpy as np
from builtin_interfaces.msg import Time
from std_msgs.msg import Header

from featmatch_ros.frontend.results import Matches

LITTLE_ENDIAN_CDR = b"\0\1\0\0"


def serialised_matches(header: Header, reference_stamp: Time | None, matches: Matches) -> bytes:
    """The bytes of a `Matches` message, which a publisher takes in its place."""
    frame_id = header.frame_id.encode() + b"\0"
    fields = struct.pack("<iII", header.stamp.sec, header.stamp.nanosec, len(frame_id)) + frame_id
    fields += struct.pack("?", matches.has_reference)
    fields += bytes(-len(fields) % 4)
    if matches.has_reference and reference_stamp is not None:
        fields += struct.pack("<iI", reference_stamp.sec, reference_stamp.nanosec)
    else:
        fields += struct.pack("<iI", 0, 0)
    fields += struct.pack("<II", matches.features1.width, matches.features1.height)

    # All seven arrays have four-byte entries and the same length, so they are the rows of one block.
    integers = np.empty((7, 1 + len(matches)), "<u4")
    floats = integers.view("<f4")
    integers[:, 0] = len(matches)
    integers[0:2, 1:] = matches.matches.T  # index0, index1
    floats[2:4, 1:] = matches.points0.T  # x0, y0
    floats[4:6, 1:] = matches.points1.T  # x1, y1
    floats[6, 1:] = matches.scores
    return b"".join((LITTLE_ENDIAN_CDR, fields, integers.data))
