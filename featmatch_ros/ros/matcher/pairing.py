"""The messages that `sensors.sync` has found to be one frame."""

from typing import NamedTuple

from featmatch_ros.ros.messages import ImageMessage


class Bundle(NamedTuple):
    """The messages of one frame."""

    arrived: float  # when the left image did, on the monotonic clock
    image: ImageMessage
    right: ImageMessage | None = None
    depth: ImageMessage | None = None
    mask: ImageMessage | None = None

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(len(part.data) for part in (self.image, self.right, self.depth, self.mask) if part)
