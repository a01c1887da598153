"""A second stream, for a CUDA graph or a copy that runs beside the work on the device's own."""

import numpy as np

from featmatch_ros.runtime.driver import cuda
from featmatch_ros.runtime.driver.device import CudaGraph, Device
from featmatch_ros.runtime.driver.memory import DeviceArray
from featmatch_ros.runtime.driver.waiting import wait_until_done


class SideStream:
    """Lasts as long as the device. Each `start` needs a `join` or a `wait`."""

    def __init__(self, device: Device) -> None:
        api = cuda.driver()
        own = device.arena.own
        self._main = device.stream
        self._side = own(
            cuda.call("cuStreamCreate", int(api.CUstream_flags.CU_STREAM_NON_BLOCKING)), "cuStreamDestroy"
        )
        self._event = own(
            cuda.call("cuEventCreate", int(api.CUevent_flags.CU_EVENT_DISABLE_TIMING)), "cuEventDestroy"
        )

    def _order(self, earlier: object, later: object) -> None:
        cuda.call("cuEventRecord", self._event, earlier)
        cuda.call("cuStreamWaitEvent", later, self._event, 0)

    def fork(self) -> None:
        """Have what follows here wait for all that the device's stream holds now, and for no more."""
        self._order(self._main, self._side)

    def start(self, graph: CudaGraph) -> None:
        """Launch a graph, beside whatever the device's stream has got since the last `fork`."""
        cuda.call("cuGraphLaunch", graph.executable, self._side)

    def join(self) -> None:
        """Have later work on the device's stream wait for what was launched here."""
        self._order(self._side, self._main)

    def wait(self) -> None:
        """Block until what was launched here is done."""
        wait_until_done("cuStreamQuery", self._side)

    def read(self, source: DeviceArray) -> np.ndarray:
        """A host copy, once the work before the last `fork` is done."""
        target = np.empty(source.shape, source.dtype)
        self.wait()
        cuda.call("cuMemcpyDtoHAsync", target.ctypes.data, source.address, target.nbytes, self._side)
        self.wait()
        return target
