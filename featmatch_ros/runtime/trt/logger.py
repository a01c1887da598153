"""TensorRT's log. It reports failure only by False or None, and gives the reason here."""

import functools
import logging
from collections import deque
from typing import SupportsInt

from featmatch_ros.runtime.driver.cuda import failure
from featmatch_ros.runtime.trt.flavour import tensorrt

log = logging.getLogger(__name__)

_errors: deque[str] = deque(maxlen=4)


@functools.cache
def tensorrt_logger() -> object:
    """The one `ILogger`: TensorRT keeps the first that it is given for the life of the process."""
    api = tensorrt()

    class Logger(api.ILogger):  # type: ignore[name-defined, misc]
        def log(self, severity: SupportsInt, message: str) -> None:
            if int(severity) <= int(api.ILogger.Severity.ERROR):
                _errors.append(message)
            if int(severity) <= int(api.ILogger.Severity.WARNING):
                log.debug("TensorRT: %s", message)

    return Logger()


def recent_errors() -> str:
    """The errors that TensorRT has logged since the last call."""
    text = "; ".join(_errors) or "it gave no reason"
    _errors.clear()
    return text


def require(succeeded: object, what: str) -> None:
    """Raise with TensorRT's reason, unless a call has `succeeded`."""
    if not succeeded:
        raise failure(f"TensorRT could not {what}: {recent_errors()}")
