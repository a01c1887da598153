"""Numba, with the options and the cache that all compiled functions share. It is imported on first use."""

import functools
import hashlib
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from featmatch_ros.files import cache_home, locked

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., Any])

FOLDER = Path(__file__).resolve().parent
# Sums may be reordered, so that loops become vector code. NaN and infinity keep their meaning.
OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}

_unregistered: list[Callable[..., Any]] = []
_machine_code: dict[Callable[..., Any], Any] = {}
_examples: dict[Callable[..., Any], tuple[object, ...]] = {}
_preparing = threading.Lock()


def compiled(function: F) -> F:
    """Let compiled code call it. Called from Python it runs as Python, unless that is through `native`."""
    _unregistered.append(function)
    return function


def entry(*examples: object) -> Callable[[F], F]:
    """Marks a function that Python calls through `native`, with arguments of these types."""

    def mark(function: F) -> F:
        _examples[function] = examples
        return function

    return mark


def read_only(array: np.ndarray) -> np.ndarray:
    """An example that stands for arrays like it, whether they can be written or not."""
    array.flags.writeable = False
    return array


def native(function: F) -> F:
    """Its machine code, from `prepare` or an `entry`. Arrays must be of the examples' types, in C's order."""
    if function not in _machine_code:
        prepare(function, *_examples[function])
    code: F = _machine_code[function]
    return code


def prepare(function: Callable[..., Any], *examples: object) -> None:
    """Compile it for arguments like these, or load it from the cache. No call will compile it again.

    Matching the arguments' types takes a tenth of a frame, so that is only done along with bounds checks.
    """
    import numba
    from numba.extending import register_jitable

    with _preparing:
        while _unregistered:
            register_jitable(**OPTIONS)(_unregistered.pop())
        hosts_locators, numba.config.CACHE_LOCATOR_CLASSES = (
            numba.config.CACHE_LOCATOR_CLASSES,
            f"{__name__}.{CacheLocator.__name__}",
        )
        try:
            dispatcher = numba.njit(cache=True, nogil=True, **OPTIONS)(function)
        finally:
            numba.config.CACHE_LOCATOR_CLASSES = hosts_locators
        if not is_cached(function):
            log.info("compiling %s, once", function.__module__.partition(".")[2])
        signature = tuple(map(numba.typeof, examples))
        with locked(cache_folder(function)):
            _load_cached(dispatcher, signature)
            unchecked = dispatcher.compile(signature)
        dispatcher.disable_compile()
        _machine_code[function] = dispatcher if numba.config.BOUNDSCHECK else unchecked


def _load_cached(dispatcher: Any, signature: tuple[object, ...]) -> None:
    """Numba's own way first imports all that it can compile, and SciPy, which is a fifth of a warm start.

    This one is private to Numba, so where it fails, that is left to do the work.
    """
    with suppress(ImportError, AttributeError, TypeError):
        from numba.core.compiler_lock import global_compiler_lock
        from numba.core.runtime import rtsys

        with global_compiler_lock:
            rtsys.initialize(dispatcher.targetctx)
            if (found := dispatcher._cache._load_overload(signature, dispatcher.targetctx)) is not None:
                dispatcher.add_overload(found)


def is_cached(function: Callable[..., Any]) -> bool:
    """False if `prepare` will have to compile it."""
    return any(cache_folder(function).glob("*.nbi"))


@functools.cache
def cache_folder(function: Callable[..., Any]) -> Path:
    """Where its machine code is kept. Its name changes with any code or constant that it reaches."""
    import numba

    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for part in _description(function, set()):
        digest.update(part.encode())
    own = FOLDER / "__pycache__" if os.access(FOLDER, os.W_OK) else cache_home()
    return Path(numba.config.CACHE_DIR or own, "numba", f"{function.__name__}-{digest.hexdigest()[:16]}")


def _description(value: object, seen: set[FunctionType]) -> Iterator[str]:
    """What decides the machine code of a function or a constant. Paths, comments and line numbers do not."""
    if isinstance(value, FunctionType):
        if value not in seen:
            seen.add(value)
            yield f"{value.__module__} {value.__name__} {value.__defaults__}"
            yield from _code_description(value.__code__, value, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, type):
        yield f"{value.__module__} {value.__name__} {getattr(value, '_fields', '')}"
    else:
        yield repr(value.tolist() if isinstance(value, np.ndarray) else value)


def _code_description(code: CodeType, function: FunctionType, seen: set[FunctionType]) -> Iterator[str]:
    yield f"{code.co_code.hex()} {code.co_names}"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_description(constant, function, seen)
        elif constant is not function.__doc__:
            yield repr(constant)
    for value in (function.__globals__.get(name) for name in code.co_names):
        if not isinstance(value, ModuleType):
            yield from _description(value, seen)
        elif value.__name__.startswith(f"{__package__}."):
            for name in code.co_names:
                yield from _description(vars(value).get(name), seen)


class CacheLocator:
    """Numba's own go by a file's path and time, and overlook a change in any file but the function's."""

    def __init__(self, folder: Path, file: str) -> None:
        self._folder = folder
        self._py_file = file  # Numba's warnings read it

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "CacheLocator":
        return cls(cache_folder(function), file)

    def get_cache_path(self) -> str:
        return str(self._folder)

    def ensure_cache_path(self) -> None:
        """Numba asks before it saves, and not before it loads."""
        self._folder.mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return self._folder.name

    def get_disambiguator(self) -> str:
        return "0"
