"""A point in a stream's work that the host can wait for, while later work stays queued."""

from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.memory import Arena
from featmatch_ros.runtime.driver.waiting import wait_until_done


class Event:
    """A CUDA event on the device's stream. `arena` owns it."""

    def __init__(self, device: Device, arena: Arena) -> None:
        self._stream = device.stream
        flags = int(cuda.driver().CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self._handle = arena.own(cuda.call("cuEventCreate", flags), "cuEventDestroy")

    def record(self) -> None:
        """Mark the end of the work queued so far. Not for use inside a capture."""
        cuda.call("cuEventRecord", self._handle, self._stream)

    def wait(self) -> None:
        """Block until the work before the last `record` is done; at once if there was none."""
        wait_until_done("cuEventQuery", self._handle)
