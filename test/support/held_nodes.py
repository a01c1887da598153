"""The real `front_end` program, whose networks stand still from SIGUSR1 until SIGUSR2."""

import signal
import threading

from featmatch_ros.ros.both_nodes import main
from featmatch_ros.runtime.host.session import CpuSession

free = threading.Event()
real = CpuSession.__call__


def held(self, *arguments):
    if not free.is_set():
        print("a frame is held", flush=True)
        free.wait()
    return real(self, *arguments)


def hold(*_):
    free.clear()
    print("the hold is set", flush=True)


free.set()
CpuSession.__call__ = held
signal.signal(signal.SIGUSR1, hold)
signal.signal(signal.SIGUSR2, lambda *_: free.set())
raise SystemExit(main())
