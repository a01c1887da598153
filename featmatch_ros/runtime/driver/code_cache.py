"""Keeps compiled kernels on disk, since NVRTC takes seconds."""

import logging

from featmatch_ros.errors import InputError
from featmatch_ros.files import cache_home, read_checked, sha256, write_checked
from featmatch_ros.runtime.driver.compiler import Program, compile_program, nvrtc

log = logging.getLogger(__name__)

MAX_FILES = 32  # the oldest give way


def machine_code(program: Program, capability: int) -> bytes:
    """What `compile_program` gives. A file is named by all that goes into it. A damaged one is replaced."""
    _, *version = nvrtc().nvrtcVersion()
    folder = cache_home() / "kernels"
    path = folder / f"{sha256(repr((program, capability, version)).encode())[:16]}.cubin"
    if stored := read_checked(path):
        return stored
    code = compile_program(program, capability)
    try:
        write_checked(path, code)
        for old in sorted(folder.glob("*.cubin"), key=lambda each: each.stat().st_mtime)[:-MAX_FILES]:
            old.unlink(missing_ok=True)
    except (InputError, OSError) as error:
        log.warning("the next start will be slower: %s", error)
    return code
