"""An input for which a replayed frame waits, so that the result does not depend on which arrives first."""

import time
from collections.abc import Callable

REPLAY_PATIENCE = 1.0  # the least seconds that a frame waits for an input, with lossless
POLL = 0.001  # seconds


class Awaited:
    """An input that has been awaited in vain holds up no further frame until it keeps up by itself."""

    def __init__(self) -> None:
        self._keeps_up = True

    def wait(self, has_come: Callable[[], bool], seconds: float) -> None:
        """Return once it has come, or after so long, and `REPLAY_PATIENCE` at least."""
        deadline = time.monotonic() + (max(seconds, REPLAY_PATIENCE) if self._keeps_up else 0)
        while True:
            is_late = time.monotonic() >= deadline  # first, since this thread may stall at any point
            self._keeps_up = has_come()
            if self._keeps_up or is_late:
                return
            time.sleep(POLL)
