"""When to rewrite a file whose cost grows with the run."""

GROWTH = 1.25


class Checkpoints:
    """Counts that grow geometrically.

    A rewrite at each costs about five times the last one in all, and the file always has four fifths of
    the run.
    """

    def __init__(self) -> None:
        self._last = 0

    def reached(self, count: int) -> bool:
        """Whether the file is due at this count. The next checkpoint is then set from it."""
        if count < GROWTH * self._last:
            return False
        self._last = count
        return True
