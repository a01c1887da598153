"""Decodes a video's packets, and leaves out every picture that rests on lost or damaged data.

FFmpeg patches such pictures up from older ones, which moves their texture as no camera does.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from featmatch_ros.io.ffmpeg import import_av
from featmatch_ros.io.recordings.h264_numbers import FrameNumbers
from featmatch_ros.settings import MAX_IMAGE_PIXELS

HELD_PICTURES = 8  # B-frames come out before the picture that they rest on, and so before its verdict


class Picture(NamedTuple):
    """A whole picture of a video."""

    frame: Any  # PyAV's
    packet: int  # the index of its packet, in the order of sending
    follows_loss: bool  # pictures before it may have been left out

    def pixels(self) -> np.ndarray:
        """BGR [H, W, 3], upright."""
        return np.ascontiguousarray(
            np.rot90(self.frame.to_ndarray(format="bgr24"), self.frame.rotation // 90)
        )


class VideoDecoder:
    """Drives PyAV's codec `context`. After a loss it starts anew, and so awaits a keyframe."""

    def __init__(self, context: Any) -> None:
        self.is_broken = True  # no picture has come since the start, or since the last loss
        self._failure = import_av().FFmpegError
        self._context = context
        self._held: deque[Picture] = deque()
        self._was_marked = False  # the last packet, as damaged by its container
        # H.264's decoder marks what it has patched up. The others must be told to fail instead.
        self._numbers = FrameNumbers() if context.name == "h264" else None
        strictness = {} if self._numbers else {"err_detect": "explode"}
        context.options = {"max_pixels": str(MAX_IMAGE_PIXELS), **strictness}
        context.thread_count = 1  # with more, it marks nothing

    def pictures(self, packet: Any, index: int, annex_b: bytes) -> Iterator[Picture]:
        """Take a packet, and give the pictures that are due. H.264 also needs its bytes with start codes."""
        packet.pts = index
        if self._numbers and self._numbers.follows_gap(annex_b):
            self._restart(index)
        # A transport stream's parser is one picture behind, so its mark may be meant for the next packet.
        is_marked, self._was_marked = packet.is_corrupt or self._was_marked, packet.is_corrupt
        if is_marked or not self._decode(packet):
            self._restart(index)
        while len(self._held) > HELD_PICTURES:
            yield self._held.popleft()

    def rest(self) -> Iterator[Picture]:
        """Give the pictures that are held back, at the stream's end."""
        self._decode(None)
        yield from self._held

    def _decode(self, packet: Any) -> bool:
        """False if the decoder refuses the packet. None drains it."""
        with suppress(self._failure):
            for frame in self._context.decode(packet):
                if frame.is_corrupt:
                    self._forget(frame.pts or 0)
                    break
                # H.264's decoder awaits a keyframe by itself, or the end of a gradual refresh.
                if frame.pts is not None and (self._numbers or frame.key_frame or not self.is_broken):
                    self._held.append(Picture(frame, frame.pts, self.is_broken))
                    self.is_broken = False
            return True
        return False

    def _restart(self, index: int) -> None:
        self._decode(None)
        self._forget(index)

    def _forget(self, index: int) -> None:
        """Drop the references, and the pictures from this packet on."""
        self._context.flush_buffers()
        self._held = deque(takewhile(lambda picture: picture.packet < index, self._held))
        self.is_broken = True
