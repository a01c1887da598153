"""Text files as people save them: with a BOM, CRLF, UTF-16 or OpenCV's dialect of YAML."""

import logging
import re
from pathlib import Path
from typing import Any

import yaml

from featmatch_ros.errors import InputError
from featmatch_ros.files import read_bytes

log = logging.getLogger(__name__)

MAX_BYTES = 1 << 27
MAX_YAML_VALUES = 200_000  # with every alias written out. OpenCV's sample may add every corner that it saw
MAX_YAML_DEPTH = 32
MAX_NUMBER_LENGTH = 1000  # characters. Python's integers, and YAML's of base 60, take quadratic time
# For files without a byte-order mark. Statistical detectors misread short files with one or two accents.
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
NO_BREAK_SPACE = "[\u00a0\u2007\u202f]"
# Where it stands for YAML's own spacing: beside punctuation or a line's end, and not in quotes or comments.
STRAY_SPACES = re.compile(
    r"""(?P<text>".*?"|'.*?'|#.*)"""
    rf"|(?<![^\n :,\[{{-]){NO_BREAK_SPACE}+|(?<!{NO_BREAK_SPACE}){NO_BREAK_SPACE}+(?![^\n #,\]}}])"
)
TIGHT_KEY = re.compile(r'(?m)^( *[A-Za-z][\w.]*:)(?=[-+.\d\["])')  # OpenCV needs no space after a colon
LONG_NUMBER = re.compile(rf"[-+.]?\d[\w.:]{{{MAX_NUMBER_LENGTH}}}")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Also reads 1e-5 as a number, OpenCV's matrices as mappings, and Python's tuples as lists."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:opencv-matrix", _Loader.construct_yaml_map)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_yaml_seq)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """The file's text, with every kind of line end as a newline."""
    data = read_bytes(path, limit)
    if data.isascii():
        return "\n".join(data.decode().splitlines())
    from bs4 import UnicodeDammit  # a tenth of a second, which most starts can do without

    text = UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup
    return "\n".join(str(text).splitlines())


def _with_plain_spaces(text: str, path: Path) -> str:
    """Text that is copied from a web page or a PDF is often spaced with no-break spaces."""
    plain = STRAY_SPACES.sub(lambda found: found["text"] or " " * len(found[0]), text)
    if plain != text:
        lines = zip(text.split("\n"), plain.split("\n"), strict=True)
        first = next(number for number, (before, after) in enumerate(lines, 1) if before != after)
        log.warning("%s has a no-break space on line %d. Each is read as a space", path, first)
    return plain


def _tab_hint(text: str, error: Exception) -> str:
    """Names the line, nearest to the error's, that is indented with a tab."""
    tabbed = [index for index, line in enumerate(text.split("\n")) if re.match(r" *\t\s*[^#\s]", line)]
    mark = getattr(error, "problem_mark", None)
    if not tabbed or mark is None:
        return ""
    nearest = min(tabbed, key=lambda index: abs(index - mark.line))
    return f"line {nearest + 1} is indented with a tab; use spaces. "


def _excess(text: str) -> str:
    """Which limit the YAML is over, or "". Its events tell, before anything is built of them."""
    count = 0
    sizes: dict[str | None, int] = {}  # the values under each anchor
    unfinished: list[tuple[str | None, int]] = []  # each open collection's anchor, and the count before it
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, count))
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unfinished.pop()
            sizes[anchor] = count - before
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in unfinished):
                return f"the alias *{event.anchor} lies inside its own anchor, so it has no end"
            count += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            if LONG_NUMBER.match(event.value):
                return f"it has a number of over {MAX_NUMBER_LENGTH} digits"
            sizes[event.anchor] = 1 + len(event.value) // MAX_NUMBER_LENGTH  # long text counts as many values
            count += sizes[event.anchor]
        if len(unfinished) > MAX_YAML_DEPTH:
            return f"it is nested over {MAX_YAML_DEPTH} deep"
        if count > MAX_YAML_VALUES:
            return f"it has over {MAX_YAML_VALUES} values, with its aliases written out"
    return ""


def parse_yaml(text: str, path: Path) -> Any:
    """The content of YAML or JSON text. `path` is for messages."""
    standard = re.sub(r"(?m)^%YAML.*", "", _with_plain_spaces(text, path)).replace("\t", " ")
    standard = TIGHT_KEY.sub(r"\1 ", standard)
    try:
        if not (excess := _excess(standard)):
            return yaml.load(standard, _Loader)
    # PyYAML's constructors raise the built-in errors, as for the date 2024-13-01 or for `!!bool maybe`.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "on").split())
        raise InputError(f"{path} is not valid YAML: {_tab_hint(text, error)}{cause}") from error
    raise InputError(f"{path} is over a limit for YAML: {excess}")
