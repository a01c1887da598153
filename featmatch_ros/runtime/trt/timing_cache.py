"""Keeps the kernel timings of classic TensorRT's builder, which take most of a build's time."""

from pathlib import Path
from typing import Any

from featmatch_ros.files import read_checked, write_checked


class TimingCache:
    """The file of one machine's timings. Unless it is `trusted`, the first build starts from none."""

    def __init__(self, path: Path, trusted: bool = True) -> None:
        self.path = path
        self._trusted = trusted

    def attach(self, config: Any) -> object:
        """Give an `IBuilderConfig` the timings. Keep the result, or None, until the build is over."""
        stored = read_checked(self.path) if self._trusted else b""
        for timings in (stored, b""):  # TensorRT refuses those of another driver or GPU
            cache: object = config.create_timing_cache(timings)
            if cache is not None and config.set_timing_cache(cache, False):
                return cache
        return None

    def save(self, config: Any) -> None:
        """Write the timings that the config has after its build."""
        write_checked(self.path, bytes(config.get_timing_cache().serialize()))
        self._trusted = True
