"""A ROS domain that nothing else on this machine uses, and that no other machine can reach."""

import os
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

DOMAINS = range(215, 233)  # few robots use these, and their ports lie above Linux's ephemeral ones
FIRST_PORT = 7400  # of RTPS; each domain has 250
DISCOVERY_PORTS = 0, 10  # within those: for multicast, and for the first participant
ROUTES_OUT = "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"


def _is_silent(domain: int) -> bool:
    try:
        for offset in DISCOVERY_PORTS:
            with socket.socket(type=socket.SOCK_DGRAM) as probe:
                probe.bind(("127.0.0.1", FIRST_PORT + 250 * domain + offset))
    except OSError:
        return False
    return True


@contextmanager
def free_domain() -> Iterator[int]:
    """Reserve a domain for the block. If other replays hold them all, it waits for one."""
    while True:
        for domain in DOMAINS:
            lock = filelock.FileLock(
                Path(tempfile.gettempdir(), f"featmatch_domain_{domain}.lock"), mode=0o666
            )
            with suppress(filelock.Timeout, PermissionError):
                lock.acquire(timeout=0)
            if lock.is_locked:
                try:
                    if _is_silent(domain):
                        yield domain
                        return
                finally:
                    lock.release()
        time.sleep(1)


@contextmanager
def confined_to(domain: int) -> Iterator[None]:
    """A ROS context or a process that starts inside the block stays in that domain, on this machine."""
    before = dict(os.environ)
    is_humble = os.environ.get("ROS_DISTRO") == "humble"
    local = {"ROS_LOCALHOST_ONLY": "1"} if is_humble else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    os.environ.update(local, ROS_DOMAIN_ID=str(domain))
    for name in ROUTES_OUT:
        os.environ.pop(name, None)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
