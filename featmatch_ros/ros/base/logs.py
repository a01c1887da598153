"""Sends the library's log to a node's, and keeps repeated warnings sparse."""

import logging
import time
from typing import Any

QUIET_SECONDS = 5.0


class RosHandler(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger
        self._last_warning, self._quiet_until = "", 0.0

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each line that logs, so each needs its own.
        if record.levelno >= logging.ERROR:
            self._logger.error(self.format(record))
        elif record.levelno >= logging.WARNING:
            self._warn(self.format(record))
        else:
            self._logger.info(self.format(record))

    def _warn(self, text: str) -> None:
        """The library may give the same warning for every frame."""
        if text != self._last_warning or time.monotonic() >= self._quiet_until:
            self._last_warning, self._quiet_until = text, time.monotonic() + QUIET_SECONDS
            self._logger.warning(text)


class Sparing:
    """Logs each kind of warning at most every few seconds."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._quiet_until: dict[str, float] = {}

    def warn(self, kind: str, text: str, quiet: float = QUIET_SECONDS) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(kind, 0):
            self._quiet_until[kind] = now + quiet
            self._log.warning("%s", text)
