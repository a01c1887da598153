"""Keeps the kernels that TensorRT-RTX compiles when an engine loads or meets a new shape."""

import logging
from pathlib import Path
from typing import Any

from featmatch_ros.errors import InputError
from featmatch_ros.files import read_checked, write_checked

log = logging.getLogger(__name__)


class RuntimeCache:
    """One engine's runtime cache, and its file, which is read if `trusted`. Classic TensorRT has none."""

    def __init__(self, path: Path, trusted: bool = True) -> None:
        self.path = path
        self.was_read = False
        self._trusted = trusted
        self._saved_bytes = 0
        self._cache: Any = None

    def for_config(self, config: Any) -> object:
        """TensorRT's own cache object, which only an `IRuntimeConfig` can make."""
        self._cache = config.create_runtime_cache()
        kernels = read_checked(self.path) if self._trusted else b""
        if kernels and self._cache.deserialize(kernels):
            self.was_read = True
            self._saved_bytes = len(kernels)
        else:
            self._cache.reset()
        return self._cache

    def save(self) -> None:
        """Write the file, if there are new kernels."""
        if self._cache is None:
            return
        kernels = bytes(self._cache.serialize())
        if len(kernels) <= self._saved_bytes:
            return
        try:
            write_checked(self.path, kernels)
            self._saved_bytes = len(kernels)
        except InputError as error:
            log.warning("the next start will be slower: %s", error)

    def close(self) -> None:
        """Let go of TensorRT's object."""
        self._cache = None
