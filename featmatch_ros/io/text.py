"""Text files as people save them: with a BOM, CRLF, UTF-16 or OpenCV's dialect of YAML."""

import re
from pathlib import Path
from typing import Any

import yaml
from bs4 import UnicodeDammit

from featmatch_ros.errors import InputError
from featmatch_ros.files import read_bytes

MAX_BYTES = 1 << 27
# For files without a byte-order mark. Statistical detectors misread short files with one or two accents.
ENCODINGS = ["utf-8", "windows-1252", "latin-1"]


class _Loader(yaml.SafeLoader):
    """Also reads 1e-5 as a number, and OpenCV's !!opencv-matrix as a mapping."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:opencv-matrix", _Loader.construct_yaml_map)  # type: ignore[type-var]


def read_text(path: Path) -> str:
    """The file's text, with every kind of line end as a newline."""
    text = UnicodeDammit(read_bytes(path, MAX_BYTES), user_encodings=ENCODINGS).unicode_markup
    return "\n".join(str(text).splitlines())


def parse_yaml(text: str, path: Path) -> Any:
    try:
        return yaml.load(re.sub(r"(?m)^%YAML.*", "", text).replace("\t", " "), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error


def read_rows(path: Path) -> list[list[str]]:
    """The fields of each line that is no comment, split at commas and spaces."""
    lines = (line.replace(",", " ").split() for line in read_text(path).splitlines())
    return [fields for fields in lines if fields and not fields[0].startswith("#")]
