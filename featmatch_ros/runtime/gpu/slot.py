"""One image's features on the GPU, and the part of them that the host also gets."""

import numpy as np

from featmatch_ros.runtime.driver.cuda import Arena
from featmatch_ros.runtime.pipeline import Fit, Slot

HEADER = 256


class GpuSlot(Slot):
    """The layout is `Features` in kernels.cu."""

    def __init__(self, arena: Arena, room: int, descriptor_size: int) -> None:
        self.arena = arena
        host_size = HEADER + 12 * room
        self.size = host_size + 2 * room * descriptor_size
        self.address = arena.device_memory(self.size)
        self.keypoints_address, self.descriptors_address = self.address + HEADER, self.address + host_size

        host = arena.pinned_memory(host_size)
        self.host_address = host.ctypes.data
        self.count = host[:4].view(np.int32)
        self.keypoints = host[HEADER : HEADER + 8 * room].view(np.float32).reshape(room, 2)
        self.scores = host[HEADER + 8 * room :].view(np.float32)

        self.mask = (0, 0, 0)  # width, height, address
        self.fit = Fit(0, 0, 0, 0, 0, 0)
