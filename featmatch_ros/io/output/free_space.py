"""The room that is left for a file which a library writes without reporting failures."""

import resource
import shutil
from pathlib import Path


def free_bytes(path: Path) -> int:
    """How much an existing file can still grow, on its disk and under the process's limit."""
    free = shutil.disk_usage(path).free
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return free if limit == resource.RLIM_INFINITY else min(free, limit - path.stat().st_size)
