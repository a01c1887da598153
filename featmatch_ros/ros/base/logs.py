"""Sends the library's log to a node's, and throttles repeated warnings."""

import logging
import time

from rclpy.impl.rcutils_logger import RcutilsLogger

LOG_INTERVAL = 5.0  # seconds between two warnings of one kind


class RosHandler(logging.Handler):
    """Passes Python's log records to a node's logger. Any thread may log."""

    def __init__(self, logger: RcutilsLogger) -> None:
        super().__init__()
        self._logger = logger
        self._last_warning = ""
        self._quiet_until = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        """rclpy ties a severity to each line that logs, so each severity has a line of its own."""
        if record.levelno >= logging.ERROR:
            self._logger.error(self.format(record))
        elif record.levelno >= logging.WARNING:
            self._warn(self.format(record))
        else:
            self._logger.info(self.format(record))

    def _warn(self, text: str) -> None:
        """The library may give the same warning for every frame."""
        if text != self._last_warning or time.monotonic() >= self._quiet_until:
            self._last_warning = text
            self._quiet_until = time.monotonic() + LOG_INTERVAL
            self._logger.warning(text)


class Throttle:
    """Limits how often each kind of warning is logged. Any thread may use it; a race logs once more."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._quiet_until: dict[str, float] = {}

    def warn(self, kind: str, text: str, interval: float = LOG_INTERVAL) -> None:
        """Log `text`, and then nothing of this kind for `interval` seconds."""
        now = time.monotonic()
        if now >= self._quiet_until.get(kind, 0):
            self._quiet_until[kind] = now + interval
            self._log.warning("%s", text)
