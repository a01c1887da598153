"""A calibration file's entries by name, with errors that say which entry is wrong."""

import difflib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import Labels, model_named
from featmatch_ros.io.text import parse_yaml, read_text

DISTORTION_KEYS = (
    "distortion_coefficients distortion_coeffs distortion_coeff dist_coefficients dist_coeffs dist_coeff "
    "dist_coefs distortion_matrix distortion_vector distortion dist d"
).split()
MODEL_KEYS = "distortion_model", "dist_model", "lens_model", "distortion_type"
# The end of a key after those that it lies under: RGBD.DepthMapFactor, png_depth_scale, depth: {unit: mm}.
DEPTH_SCALE_KEY = re.compile(r"depth(map)?(scale|scaling)?(factor|scale|shift|units?)$")
UNITS_PER_METRE = {"m": 1.0, "cm": 100.0, "centim": 100.0, "mm": 1000.0, "millim": 1000.0}


def _plain(key: object) -> str:
    return re.sub("[^a-z0-9]", "", str(key).lower())


class Fields:
    """A mapping in which keys match without case or punctuation, and an empty value counts as absent."""

    def __init__(self, entries: Mapping[Any, Any], path: Path) -> None:
        self.path = path
        self._entries = {str(key): value for key, value in entries.items()}
        self._spellings = {_plain(key): key for key in self._entries}

    @classmethod
    def read(cls, path: Path) -> "Fields":
        """Another YAML file that belongs to a calibration."""
        content = parse_yaml(read_text(path), path)
        return cls(content if isinstance(content, dict) else {}, path)

    def get(self, key: str, default: Any = None) -> Any:
        """The entry, or `default`."""
        value = self._entries.get(key if key in self._entries else self._spellings.get(_plain(key), ""))
        return default if value is None else value

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def __iter__(self) -> Iterator[str]:
        return (key for key, value in self._entries.items() if value is not None)

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise self.lacks(key)
        return self.get(key)

    def first(self, keys: Iterable[str]) -> str | None:
        """The first of these keys that is here."""
        return next((key for key in keys if key in self), None)

    def lacks(self, key: str) -> InputError:
        """The error for an absent key. It names one that may be a misspelling."""
        others = [name for name in self._entries if _plain(name) != _plain(key)]
        similar = difflib.get_close_matches(key, others, n=1, cutoff=0.85)
        return InputError(f"it lacks '{key}'" + (f", though it has '{similar[0]}'" if similar else ""))

    def section(self, key: str) -> "Fields":
        """An entry that has entries of its own."""
        if not isinstance(self[key], dict):
            raise InputError(f"'{key}' has no entries indented under it")
        return Fields(self[key], self.path)

    def numbers(self, key: str, *sizes: int) -> np.ndarray:
        """A list, nested lists or a matrix with `data`, flat. Its size must be one of `sizes`, if any."""
        value = self.section(key)["data"] if isinstance(self[key], dict) else self[key]
        try:
            numbers = np.array(value.split() if isinstance(value, str) else value, float).ravel()
        except (TypeError, ValueError) as error:
            raise InputError(f"'{key}' is not made of numbers: {error}") from error
        if sizes and len(numbers) not in sizes:
            raise InputError(f"'{key}' has size {len(numbers)}, not {' or '.join(map(str, sizes))}")
        return numbers

    def number(self, key: str, default: float | None = None) -> float:
        """One number, which must be here unless it has a default."""
        if key not in self and default is not None:
            return default
        return float(self.numbers(key, 1)[0])

    def each(self, keys: str) -> tuple[float, ...]:
        """One number for each of these space-separated keys."""
        return tuple(map(self.number, keys.split()))

    def transform(self, key: str) -> np.ndarray:
        """A rigid transform [4, 4], whose last row may be left out."""
        numbers = self.numbers(key, 12, 16)
        if len(numbers) == 16 and np.abs(numbers[12:15]).max() > 1e-6:
            raise InputError(f"the last row of '{key}' is not 0, 0, 0, 1. Is it transposed?")
        return np.vstack([numbers[:12].reshape(3, 4), (0, 0, 0, 1)])


def distortion_of(fields: Fields, keys: Iterable[str] = DISTORTION_KEYS) -> tuple[str, tuple[float, ...]]:
    """The model and the coefficients, under any of their usual names. Only the model `none` needs none.

    The model is empty if nothing names it.
    """
    keys = list(keys)
    model_key = fields.first(MODEL_KEYS)
    model = str(fields[model_key]) if model_key else ""
    key = fields.first(keys)
    if key is None and model.lower() == "none":
        return model, ()
    if key is None:
        raise InputError(f"{fields.lacks(keys[0])}. For a lens without distortion, give five zeros")
    coefficients = tuple(fields.numbers(key).tolist())
    return model or _hinted_model(fields), coefficients


def _hinted_model(fields: Fields) -> str:
    flag = fields.first(("fisheye_model", "fisheye", "is_fisheye", "use_fisheye"))
    if flag:
        return "equidistant" if str(fields[flag]).lower() in ("1", "true") else "plumb_bob"
    for hint in ("camera_model", "model", "camera_type"):
        if model_named(str(fields.get(hint, ""))) == "equidistant":
            return "equidistant"
    return ""


def lens_of(fields: Fields, keys: Iterable[str] = DISTORTION_KEYS) -> dict[str, Any]:
    """`distortion_of` as keywords for `Camera`. Only four coefficients leave the model open."""
    model, coefficients = distortion_of(fields, keys)
    labels = Labels(names_model=bool(model) or len(coefficients) != 4)
    return {"model": model, "distortion": coefficients, "labels": labels}


def depth_scale_of(fields: Fields) -> float:
    """Units per metre of the depth images, or 0. No unit is over a metre, so under 1 it is metres a unit."""
    sections = [
        ("", fields),
        *((name, fields.section(name)) for name in fields if isinstance(fields.get(name), dict)),
    ]
    found = (
        (each, key) for name, each in sections for key in each if DEPTH_SCALE_KEY.search(_plain(name + key))
    )
    fields, key = next(found, (fields, ""))
    if not key:
        return 0.0
    unit = re.sub(r"(met(er|re))s?$", "m", str(fields[key]).lower())
    value = UNITS_PER_METRE[unit] if unit in UNITS_PER_METRE else fields.number(key)
    if not 0 <= value < math.inf:
        raise InputError(f"'{key}' is {value:g}, which is no number of units per metre")
    return float(f"{1 / value:.6g}") if 0 < value < 1 else value
