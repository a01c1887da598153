"""The C library's heap, in which loading and warming up leave many megabytes free."""

import ctypes


def trim_heap() -> None:
    """Give its free pages back to the system."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
