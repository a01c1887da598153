"""What a node reports on /diagnostics."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from featmatch_ros.ros.base.logs import LOG_INTERVAL, Throttle

SILENT_SECONDS = 2.0  # without a message, after which an input counts as silent
PROBLEM_SECONDS = 3.0  # for which a problem shows after it was last reported


def status_message(
    name: str, hardware: str, problems: list[str], values: Mapping[str, object], errors: Sequence[str] = ()
) -> DiagnosticStatus:
    """An error if there are errors, a warning if there are only problems, and else OK."""
    level = DiagnosticStatus.WARN if problems else DiagnosticStatus.OK
    return DiagnosticStatus(
        level=DiagnosticStatus.ERROR if errors else level,
        name=name,
        message=" | ".join([*errors, *problems]) or "OK",
        hardware_id=hardware,
        values=[
            KeyValue(key=key, value=f"{value:.2f}" if isinstance(value, float) else str(value))
            for key, value in values.items()
        ],
    )


class Problems:
    """What is wrong at present: one text for each kind of problem. Any thread may use it."""

    def __init__(self, log: logging.Logger, log_prefix: str = "") -> None:
        self._throttle = Throttle(log)
        self._log_prefix = log_prefix
        self._lock = threading.Lock()
        self._current: dict[str, tuple[float, str]] = {}  # kind -> when it expires, and its text

    def report(
        self, kind: str, text: str, lasts: float = PROBLEM_SECONDS, log_interval: float = LOG_INTERVAL
    ) -> None:
        """Show it for `lasts` seconds, and log it at most once in `log_interval`."""
        self._throttle.warn(kind, self._log_prefix + text, log_interval)
        self.show(kind, text, lasts)

    def show(self, kind: str, text: str, lasts: float = PROBLEM_SECONDS) -> None:
        """Like `report`, for a problem that is in the log already."""
        with self._lock:
            self._current[kind] = time.monotonic() + lasts, text

    def clear(self, kind: str) -> None:
        """That problem is over."""
        with self._lock:
            self._current.pop(kind, None)

    def texts(self) -> list[str]:
        """The problems that have not expired."""
        now = time.monotonic()
        with self._lock:
            return [text for expiry, text in self._current.values() if expiry > now]
