"""Finds lost H.264 pictures by the gap in `frame_num`. FFmpeg fills such a gap in, and flags nothing.

The syntax is that of ITU-T H.264, sections 7.3.2.1.1 and 7.3.3.
"""

import re
from contextlib import suppress

NAL_UNIT = re.compile(b"\0\0\1(?=(.)(.{0,512}))", re.DOTALL)  # its header, and as much as may be read of it
SLICE, IDR_SLICE, SEQUENCE_SET = 1, 5, 7
PROFILES_WITH_CHROMA = 44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244


class _Bits:
    """Reads a NAL unit's fields in turn. Past the end it raises a ValueError."""

    def __init__(self, payload: bytes) -> None:
        plain = payload.replace(b"\0\0\3", b"\0\0")
        self._bits = f"{int.from_bytes(plain, 'big'):0{8 * len(plain)}b}"
        self._at = 0

    def fixed(self, count: int) -> int:
        self._at += count
        return int(self._bits[self._at - count : self._at], 2)

    def golomb(self) -> int:
        zeros = self._bits.index("1", self._at) - self._at
        return self.fixed(2 * zeros + 1) - 1


def _skip_scaling_list(bits: _Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        scale += (code + 1) // 2 if code % 2 else -code // 2
        if scale % 256 == 0:
            return


def _number_width(bits: _Bits) -> int:
    """The bits of `frame_num`, by a sequence parameter set."""
    profile = bits.fixed(24) >> 16
    bits.golomb()  # its id
    if profile in PROFILES_WITH_CHROMA:
        has_full_chroma = bits.golomb() == 3
        if has_full_chroma and bits.fixed(1):
            return 0  # separate colour planes, which FFmpeg does not decode
        bits.golomb(), bits.golomb(), bits.fixed(1)  # the bit depths, and lossless coding
        for index in range(bits.fixed(1) * (12 if has_full_chroma else 8)):
            if bits.fixed(1):
                _skip_scaling_list(bits, 16 if index < 6 else 64)
    return min(bits.golomb(), 12) + 4


class FrameNumbers:
    """Follows the packets of one stream, in the order of their sending."""

    def __init__(self) -> None:
        self._width = 0  # of `frame_num`; 0 while it is unknown
        self._reference: int | None = None  # the number of the last picture that others may refer to

    def follows_gap(self, packet: bytes) -> bool:
        """Whether a reference picture is missing before this packet's."""
        with suppress(ValueError):
            for unit in NAL_UNIT.finditer(packet):
                kind, is_reference = unit[1][0] & 31, bool(unit[1][0] & 96)
                if kind == SEQUENCE_SET:
                    self._width = _number_width(_Bits(unit[2]))
                elif kind in (SLICE, IDR_SLICE) and self._width:
                    return self._take_slice(_Bits(unit[2]), is_reference) and kind == SLICE
        return False

    def _take_slice(self, bits: _Bits, is_reference: bool) -> bool:
        bits.golomb(), bits.golomb(), bits.golomb()  # its first macroblock, its type and its parameter set
        number, last = bits.fixed(self._width), self._reference
        self._reference = number if is_reference else number - 1
        return last is not None and (number - last) % (1 << self._width) > 1
