"""The guard accepts compatible additions, and fails on each kind of break."""

import argparse
import shutil
from dataclasses import field, fields, make_dataclass

import pytest

import featmatch_ros
from featmatch_ros import Camera, Settings, Tracker
from featmatch_ros.settings import option
from tools.release import commands, library, messages
from tools.release.compare import breaks


@pytest.mark.parametrize(
    ("changed", "compatible"),
    [
        (lambda image, stamp=None, mask=None: 0, True),
        (lambda image, stamp=None, *, mask=None: 0, True),
        (lambda image=None, stamp=None: 0, True),
        (lambda image, mask=None, stamp=None: 0, False),
        (lambda image, stamp=None, *, mask: 0, False),
        (lambda image, *, stamp=None: 0, False),
        (lambda image, /, stamp=None: 0, False),
        (lambda image, time=None: 0, False),
        (lambda image, stamp=0.0: 0, False),
        (lambda image, stamp: 0, False),
    ],
)
def test_arguments(changed, compatible):
    released = library.describe_call(lambda image, stamp=None: 0)
    assert (breaks(released, library.describe_call(changed)) == []) == compatible


def test_options_may_become_typed_keywords_if_none_is_lost():
    class Open:
        def __init__(self, **options): ...

    names = ["share", *(spec.name for spec in fields(Settings))]
    for kept, expected in ((names, []), (names[1:], ["keywords / share is gone"])):
        typed = make_dataclass("Typed", [(name, object, field(default=None)) for name in kept], kw_only=True)
        assert breaks(library.describe_call(Open), library.describe_call(typed)) == expected


@pytest.mark.parametrize(
    ("changed", "compatible"),
    [
        (["x", "y", ("z", int, 0)], True),
        (["x", "y", "z"], False),
        (["y", "x"], False),
        (["x"], False),
    ],
)
def test_fields(changed, compatible):
    released, current = (library.describe_class(make_dataclass("P", each)) for each in (["x", "y"], changed))
    assert (breaks(released, current) == []) == compatible


@pytest.mark.parametrize(
    ("changed", "compatible"),
    [
        (option(1, "Other words.", between=(0, 20), live=True), True),
        (option(1, "", between=(1, 9), live=True), False),
        (option(1, "", between=(0, 8), live=True), False),
        (option(1, "", between=(0, 9)), False),
        (option(1.0, "", between=(0, 9), live=True), False),
    ],
)
def test_an_option_may_only_allow_more(changed, compatible):
    released = library.describe_option(option(1, "", between=(0, 9), live=True))
    assert (breaks(released, library.describe_option(changed)) == []) == compatible


def test_breaks_of_the_real_library_are_named(promised, monkeypatch):
    monkeypatch.setattr(featmatch_ros, "__all__", [name for name in featmatch_ros.__all__ if name != "Pose"])
    monkeypatch.setattr(Camera, "__module__", "featmatch_ros.camera")
    monkeypatch.delattr(Tracker, "match_only")
    assert breaks(promised["library"], library.describe_library()) == [
        "names / Camera / module was featmatch_ros.geometry.camera, and is featmatch_ros.camera",
        "names / Pose is gone",
        "names / Tracker / members / match_only is gone",
    ]


def described_flags(flags):
    parser = argparse.ArgumentParser()
    for flag, keywords in flags.items():
        parser.add_argument(flag, **keywords)
    return commands.describe_parser(parser)


@pytest.mark.parametrize(
    ("changed", "compatible"),
    [
        ({"--imu": {}, "--model": {"choices": "cba"}}, True),
        ({"--imu": {"required": True}, "--model": {"choices": "ab"}}, False),
        ({"--model": {"choices": "a"}}, False),
        ({"--model": {"action": "store_true"}}, False),
        ({"--models": {"choices": "ab"}}, False),
    ],
)
def test_flags(changed, compatible):
    released = described_flags({"--model": {"choices": "ab"}})
    assert (breaks(released, described_flags(changed)) == []) == compatible


@pytest.mark.parametrize(
    ("name", "change", "compatible"),
    [
        ("tracks.csv", lambda line: f"{line},1", True),
        ("tracks.csv", lambda line: f"1,{line}", False),
        ("tracks.csv", lambda line: line.replace("depth", "range"), False),
        ("trajectory.txt", lambda line: line if line.startswith("#") else f"{line} 1.0", False),
        ("match.json", lambda line: line.replace("{", '{"layers": 1, '), True),
        ("match.json", lambda line: line.replace("scores", "confidence"), False),
    ],
)
def test_result_files(record, tmp_path, name, change, compatible):
    for each in commands.RESULT_FILES:
        shutil.copy(record / each, tmp_path)
    (tmp_path / name).write_text("\n".join(map(change, (record / name).read_text().splitlines())))
    found = breaks(commands.describe_result_files(record), commands.describe_result_files(tmp_path))
    assert (found == []) == compatible


@pytest.mark.parametrize(
    ("changed", "compatible"),
    [("# Words.\nuint32  width # more\n", True), ("uint32 width\nbool last", False), ("int32 width", False)],
)
def test_a_message_may_change_only_its_comments(changed, compatible):
    released, current = ({"Tracks": messages.describe_message(text)} for text in ("uint32 width", changed))
    assert (breaks(released, current) == []) == compatible
