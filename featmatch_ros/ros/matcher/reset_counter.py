"""The `reset_count` of the tracks, which has to outlive the tracker and the process."""

import logging
import os
import time
import uuid
from contextlib import suppress

from featmatch_ros.errors import InputError
from featmatch_ros.files import cache_home, read_or_empty, sha256, write_bytes

log = logging.getLogger(__name__)

PROCESS = uuid.uuid4()
KEPT_SECONDS = 30 * 86400  # after which the note of a topic that is no longer published is deleted


class ResetCounter:
    """Goes on from the last count that was published on this topic, so that it rises whenever ids start anew.

    The count is noted in the cache folder, since a process that crashes can hand nothing over. Without
    `outlives_process` each process starts at 0, so that two replays give the same messages.
    For one thread at a time.
    """

    def __init__(self, topic: str, outlives_process: bool) -> None:
        owner = "" if outlives_process else f" {PROCESS}"
        name = sha256(f"{os.environ.get('ROS_DOMAIN_ID') or 0} {topic}{owner}".encode())[:16]
        self._note = cache_home() / "reset_counts" / name
        noted = read_or_empty(self._note)
        self._offset = int(noted) + 1 if noted.isdigit() else 0
        self._noted: int | None = None
        with suppress(OSError):
            for note in self._note.parent.iterdir():
                if note.stat().st_mtime < time.time() - KEPT_SECONDS:
                    note.unlink()

    def count(self, trackers_count: int) -> int:
        """The count to publish, given the tracker's own."""
        count = (self._offset + trackers_count) % (1 << 32)
        if count != self._noted:
            self._noted = count
            try:
                write_bytes(self._note, str(count).encode())
            except InputError as error:
                log.warning("reset_count will not outlast a cleanup or a restart: %s", error)
        return count
