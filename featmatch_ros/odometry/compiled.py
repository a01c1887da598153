"""Numba, with the options and the cache that the estimator's functions share. It is imported on first use."""

import functools
import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from featmatch_ros.files import cache_home

F = TypeVar("F", bound=Callable[..., Any])

FOLDER = Path(__file__).parent
# Sums may be reordered, so that loops become vector code. NaN and infinity keep their meaning.
OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}

_functions: list[Callable[..., Any]] = []
_machine_code: dict[Callable[..., Any], Any] = {}


def compiled(function: F) -> F:
    """Let compiled code call it. Called from Python it runs as Python, unless that is through `native`."""
    _functions.append(function)
    return function


@functools.cache
def cache_folder() -> Path:
    """It is named by all sources, since Numba overlooks a change in any file but the function's own."""
    import numba

    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in sorted({FOLDER / "config.py", *(Path(inspect.getfile(each)) for each in _functions)}):
        digest.update(path.read_bytes())
    own = FOLDER / "__pycache__" if os.access(FOLDER, os.W_OK) else cache_home()
    return Path(numba.config.CACHE_DIR or own, "numba", digest.hexdigest()[:16])


@functools.cache
def _register() -> None:
    from numba.extending import register_jitable

    for function in _functions:
        register_jitable(**OPTIONS)(function)


def native(function: F) -> F:
    """Its machine code, from `prepare`. Arrays must be of the examples' types, and C-ordered."""
    return cast(F, _machine_code[function])


def prepare(function: Callable[..., Any], *examples: object) -> None:
    """Compile it for arguments like these, or load it from the cache. No call will compile it again.

    Matching the arguments' types takes a tenth of a frame, so that is only done along with bounds checks.
    """
    import numba

    _register()
    folder = str(cache_folder())
    hosts_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        dispatcher = numba.njit(cache=True, nogil=True, **OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = hosts_folder
    unchecked = dispatcher.compile(tuple(map(numba.typeof, examples)))
    dispatcher.disable_compile()
    _machine_code[function] = dispatcher if numba.config.BOUNDSCHECK else unchecked
