"""What a forked child inherits: our objects, but neither the threads nor the CUDA context behind them."""

import ctypes
import os
import threading
from weakref import WeakSet


class ForkSafeLock:
    """A re-entrant `lock`. If another thread holds it at a fork, the child's is free and `is_orphaned`."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.is_orphaned = False
        _locks.add(self)

    def _recover(self) -> None:
        if self.lock.acquire(blocking=False):
            self.lock.release()
        else:
            self.lock = threading.RLock()
            self.is_orphaned = True


_locks: WeakSet[ForkSafeLock] = WeakSet()
_owners: WeakSet[object] = WeakSet()


def never_free_in_child(owner: object) -> None:
    """Keep a child from destroying what `owner` holds, even at exit: that would wait for absent threads."""
    _owners.add(owner)


def never_free(held: object) -> None:
    """Keep an object, and all that it refers to, from being destroyed, even at exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(held))


def _in_child() -> None:
    for owner in _owners:
        never_free(vars(owner).copy())
    for lock in _locks:
        lock._recover()


os.register_at_fork(after_in_child=_in_child)
