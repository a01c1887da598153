"""Keeps the kernels that TensorRT-RTX compiles when an engine loads or meets a new shape."""

import logging
from pathlib import Path
from typing import Any

from featmatch_ros.errors import InputError
from featmatch_ros.files import read_or_empty, sha256, write_bytes

log = logging.getLogger(__name__)

DIGEST = 64  # the file starts with the hash of the rest


class KernelCache:
    def __init__(self, path: Path) -> None:
        self._path, self._saved = path, 0
        self._cache: Any = None

    def for_config(self, config: Any) -> Any:
        """TensorRT's own cache object, which only a runtime configuration can make."""
        if self._cache is None:
            self._cache, stored = config.create_runtime_cache(), read_or_empty(self._path)
            digest, kernels = stored[:DIGEST], stored[DIGEST:]
            if digest == sha256(kernels).encode() and self._cache.deserialize(kernels):
                self._saved = len(kernels)
            else:
                self._cache.reset()
        return self._cache

    def save(self) -> None:
        if self._cache is not None and len(kernels := bytes(self._cache.serialize())) > self._saved:
            try:
                write_bytes(self._path, sha256(kernels).encode() + kernels)
                self._saved = len(kernels)
            except InputError as error:
                log.warning("the next start will be slower: %s", error)

    def close(self) -> None:
        self._cache = None
