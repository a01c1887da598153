"""Keeps the kernels that TensorRT-RTX compiles when an engine loads or meets a new shape."""

import logging
from pathlib import Path
from typing import Any

from featmatch_ros.errors import InputError
from featmatch_ros.files import read_or_empty, sha256, write_bytes

log = logging.getLogger(__name__)

DIGEST_LENGTH = 64  # the file starts with the hash of the rest


class RuntimeCache:
    """TensorRT-RTX's runtime cache, and its file. With classic TensorRT it stays empty."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved_bytes = 0
        self._cache: Any = None

    def for_config(self, config: Any) -> object:
        """TensorRT's own cache object, which only an `IRuntimeConfig` can make."""
        if self._cache is None:
            self._cache = config.create_runtime_cache()
            stored = read_or_empty(self._path)
            digest, kernels = stored[:DIGEST_LENGTH], stored[DIGEST_LENGTH:]
            if digest == sha256(kernels).encode() and self._cache.deserialize(kernels):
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
            write_bytes(self._path, sha256(kernels).encode() + kernels)
            self._saved_bytes = len(kernels)
        except InputError as error:
            log.warning("the next start will be slower: %s", error)

    def close(self) -> None:
        """Let go of TensorRT's object."""
        self._cache = None
