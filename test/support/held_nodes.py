"""The real `front_end` program, whose frames stand still from SIGUSR1 until SIGUSR2."""

import signal
import threading

from featmatch_ros import FrontEnd
from featmatch_ros.ros.both_nodes import main

free = threading.Event()
real = FrontEnd.collect


def held(self):
    if not free.is_set():
        print("a frame is held", flush=True)
        free.wait()
    return real(self)


def hold(*_):
    free.clear()
    print("the hold is set", flush=True)


free.set()
FrontEnd.collect = held
signal.signal(signal.SIGUSR1, hold)
signal.signal(signal.SIGUSR2, lambda *_: free.set())
raise SystemExit(main())
