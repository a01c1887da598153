"""Ctrl-C and SIGTERM, which both end a command by unwinding it, so that its files are finished."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


class Terminated(BaseException):
    """SIGTERM arrived."""


@contextmanager
def _handled(handler: Callable[[int, object], None], *numbers: int) -> Iterator[None]:
    """Only the main thread can take signals."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Let SIGTERM raise `Terminated`."""

    def terminate(*_: object) -> None:
        raise Terminated

    with _handled(terminate, signal.SIGTERM):
        yield


@contextmanager
def signals_held() -> Iterator[None]:
    """Let the block finish before either signal takes effect."""
    held: list[int] = []
    try:
        with _handled(lambda number, _: held.append(number), signal.SIGINT, signal.SIGTERM):
            yield
    finally:
        for number in held:
            signal.raise_signal(number)
