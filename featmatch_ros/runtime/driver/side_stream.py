"""A second stream, for a CUDA graph that runs beside the work on the device's own."""

from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.device import CudaGraph, Device
from featmatch_ros.runtime.driver.waiting import wait_until_done


class SideStream:
    """Lasts as long as the device. Each `start` needs a `wait`."""

    def __init__(self, device: Device) -> None:
        api = cuda.driver()
        own = device.arena.own
        self._main = device.stream
        self._side = own(
            cuda.call("cuStreamCreate", int(api.CUstream_flags.CU_STREAM_NON_BLOCKING)), "cuStreamDestroy"
        )
        flags = int(api.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self._event, self._mark = (own(cuda.call("cuEventCreate", flags), "cuEventDestroy") for _ in range(2))

    def fork(self) -> None:
        """Have what follows here wait for all that the device's stream holds now, and for no more."""
        cuda.call("cuEventRecord", self._event, self._main)
        cuda.call("cuStreamWaitEvent", self._side, self._event, 0)

    def start(self, graph: CudaGraph) -> None:
        """Launch a graph, beside whatever the device's stream has got since the last `fork`."""
        cuda.call("cuGraphLaunch", graph.executable, self._side)

    def mark(self) -> None:
        """Note the end of what has been launched here so far."""
        cuda.call("cuEventRecord", self._mark, self._side)

    def wait_for_mark(self) -> None:
        """Block until that is done, whatever has followed it."""
        wait_until_done("cuEventQuery", self._mark)

    def wait(self) -> None:
        """Block until what was launched here is done."""
        wait_until_done("cuStreamQuery", self._side)
