"""The commands' promises: flags, exit statuses and result files."""

import argparse
import csv
import json
import re
from pathlib import Path
from typing import Any
from unittest.mock import patch

from featmatch_ros import BackendError, Matcher
from featmatch_ros.cli.main import main, make_parser
from tools.release import sample
from tools.release.compare import Description

FLAGS = [word for name, value in sample.OPTIONS.items() for word in (f"--{name.replace('_', '-')}", value)]
RESULT_FILES = "tracks.csv", "trajectory.txt", "match.json", "bench.json"


def describe_parser(parser: argparse.ArgumentParser) -> Description:
    """Its arguments and flags, and those of its commands."""
    found: Description = {"positional": [], "flags": {}, "required": [], "commands": {}}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            found["commands"] = {name: describe_parser(command) for name, command in action.choices.items()}
            continue
        if action.required:
            found["required"].append(action.option_strings[0] if action.option_strings else action.metavar)
        if not action.option_strings:
            found["positional"].append(action.metavar)
        for flag in action.option_strings:
            found["flags"][flag] = _describe_flag(action)
    return found


def _describe_flag(action: argparse.Action) -> Description:
    found: Description = {"takes a value": action.nargs != 0}
    if action.choices:
        found["choices"] = {choice: {} for choice in action.choices}
    if isinstance(action, argparse._AppendAction):
        found["repeats"] = True
    if action.default and action.default != argparse.SUPPRESS:
        found["default"] = repr(action.default)
    return found


def describe_commands() -> Description:
    """Every command of `featmatch`."""
    return describe_parser(make_parser())


def _status(*words: object) -> object:
    try:
        return main([str(word) for word in words])
    except SystemExit as ended:
        return ended.code


def run_commands(recording: Path, out: Path) -> Description:
    """Write the result files into `out`, and give the exit status of each kind of ending."""
    pair = recording / "image_0/000000.png", recording / "image_0/000001.png"
    track = "track", recording, "--out", out, "--odometry", *FLAGS
    statuses = {
        "version": _status("--version"),
        "no command": _status(),
        "unknown flag": _status("match", *pair, "--no-such-flag"),
        "option out of range": _status("match", *pair, "--match-threshold", 7),
        "missing input": _status("track", recording / "absent", "--out", out),
        "track": _status(*track),
        "results exist": _status(*track),
        "match": _status("match", *pair, "--json", out / "match.json", *FLAGS),
        "bench": _status("bench", recording, "--frames", 1, "--json", out / "bench.json", *FLAGS),
        "doctor": _status("doctor", *FLAGS),
        "doctor, cannot run": _status("doctor", "--model", "aliked", "--matcher-weights", out / "absent"),
    }
    for name, error in (("backend fails", BackendError("failed")), ("interrupted", KeyboardInterrupt())):
        with patch.object(Matcher, "__init__", side_effect=error):
            statuses[name] = _status("match", *pair, *FLAGS)
    return statuses


def _cell_type(cell: str) -> str:
    if re.fullmatch(r"-?\d+", cell):
        return "integer"
    return "decimal" if re.fullmatch(r"-?\d+\.\d+", cell) else "text"


def _json_type(value: Any) -> str:
    return f"list of {_json_type(value[0])}" if isinstance(value, list) else type(value).__name__


def describe_result_files(folder: Path) -> Description:
    """The columns and keys of what `run_commands` wrote, with their types."""
    with (folder / "tracks.csv").open(newline="") as file:
        columns, *rows = csv.reader(file)
    full_row = max(rows, key=lambda row: sum(map(bool, row)))
    header, first_pose, *_ = (folder / "trajectory.txt").read_text().splitlines()
    found: Description = {
        "tracks.csv": {"columns": columns, "types": [_cell_type(cell) for cell in full_row]},
        # Readers of the TUM format refuse a ninth column, so this is one text, which cannot grow.
        "trajectory.txt": {"header": header, "types": " ".join(map(_cell_type, first_pose.split(" ")))},
    }
    for name in ("match.json", "bench.json"):
        content = json.loads((folder / name).read_text())
        found[name] = {key: _json_type(value) for key, value in content.items()}
    return found
