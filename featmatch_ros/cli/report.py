"""The file that `featmatch doctor --report` writes. It is valid so far, whatever a step does."""

import importlib.metadata
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TextIO

from featmatch_ros import __version__
from featmatch_ros.cli import report_steps
from featmatch_ros.settings import Settings

PACKAGES = re.compile(r"cuda|nvidia|tensorrt|onnx|numpy|opencv", re.IGNORECASE)
VARIABLES = re.compile(r"FEATMATCH_|CUDA_|ROS_DISTRO|RMW_IMPLEMENTATION")
SYSTEM_FILES = "/etc/nv_tegra_release", "/proc/device-tree/model", "/sys/devices/system/cpu/online"
SYSTEM_COMMANDS = (
    [
        "nvidia-smi",
        "--query-gpu=name,driver_version,memory.total,memory.used,mig.mode.current",
        "--format=csv",
    ],
    ["nvpmodel", "-q"],  # a Jetson's power mode
)


class Report:
    """Lines go to the terminal and at once to the file. The user's home folder is written as ~."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._home = re.compile(rf"(?<![\w/]){re.escape(os.environ.get('HOME', '~'))}(?=/)")

    def write(self, line: str) -> None:
        """Add one line."""
        line = self._home.sub("~", line).encode(errors="backslashreplace").decode()
        print(line, file=self._file, flush=True)
        print(line, flush=True)

    def run(self, command: Sequence[str]) -> bool:
        """Add all that a program prints, and how it ended if not well. Returns whether it succeeded."""
        with subprocess.Popen(
            command,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            try:
                for line in process.stdout or ():
                    self.write(line.rstrip())
            except BaseException:
                process.kill()
                raise
        if process.returncode < 0:
            self.write(f"it was killed by {signal.Signals(-process.returncode).name}")
        elif process.returncode:
            self.write(f"it ended with status {process.returncode}")
        return process.returncode == 0


def _system(settings: Settings) -> Iterator[str]:
    yield f"featmatch_ros {__version__} on {platform.platform()}"
    for path in filter(Path.is_file, map(Path, SYSTEM_FILES)):
        yield f"{path}: " + path.read_text(errors="replace").strip("\0\n")
    packages = {f"{each.metadata['Name']} {each.version}" for each in importlib.metadata.distributions()}
    yield "packages: " + ", ".join(sorted(filter(PACKAGES.search, packages)))
    yield from (f"{name}={value}" for name, value in sorted(os.environ.items()) if VARIABLES.match(name))
    defaults = asdict(Settings())
    changed = {name: value for name, value in asdict(settings).items() if value != defaults[name]}
    yield f"options: {changed or 'the defaults'}"


def describe_system(report: Report, settings: Settings) -> None:
    """What a reader needs to know of the machine."""
    for line in _system(settings):
        report.write(line)
    for command in SYSTEM_COMMANDS:
        if shutil.which(command[0]):
            report.run(command)


def run_steps(report: Report, settings: Settings) -> list[str]:
    """Run every step, even after one has crashed. Returns the names of those that failed."""
    python = [sys.executable, "-u", "-X", "faulthandler", "-m", report_steps.__name__]
    failed = []
    for name, step in report_steps.STEPS.items():
        report.write(f"\n== {name}: {step.__doc__}")
        if not report.run([*python, name, json.dumps(asdict(settings))]):
            failed.append(name)
    return failed
