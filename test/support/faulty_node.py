"""The real matcher node, made to hand the real back end something that it refuses.

SIGUSR1: a wrong shape on the CPU, and an allocation of terabytes on a GPU.
SIGUSR2: a kernel that reads address 8, after which the CUDA context is lost.
"""

import signal

from featmatch_ros.ros.matcher.node import main
from featmatch_ros.runtime.driver.memory import Arena
from featmatch_ros.runtime.gpu.matcher import GpuMatcher
from featmatch_ros.runtime.host.session import CpuSession


def once(owner, name, spoil):
    real = getattr(owner, name)

    def spoilt(self, *arguments):
        setattr(owner, name, real)
        return real(self, *spoil(*arguments))

    setattr(owner, name, spoilt)


def refuse(*_):
    once(CpuSession, "__call__", lambda tensors: [{name: array[0] for name, array in tensors.items()}])
    once(Arena, "device_memory", lambda size: [1 << 43])
    print("the fault is set", flush=True)


def lose_context(*_):
    real = GpuMatcher._write_request

    def spoilt(self, *arguments):
        real(self, *arguments)
        self._request["slots"] = 8

    GpuMatcher._write_request = spoilt
    print("the fault is set", flush=True)


signal.signal(signal.SIGUSR1, refuse)
signal.signal(signal.SIGUSR2, lose_context)
raise SystemExit(main())
