"""Images' times: from a listing such as data.csv, rgb.txt or times.txt, or from their names."""

import logging
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from featmatch_ros.errors import InputError
from featmatch_ros.io.recordings.tables import (
    SAMPLE_LINES,
    Row,
    Table,
    is_picture_name,
    mostly_rises,
    number,
)
from featmatch_ros.io.recordings.time_units import NANOSECONDS, SECONDS, Unit, in_nanoseconds
from featmatch_ros.pictures import SUFFIXES

log = logging.getLogger(__name__)

# Nanoseconds, microseconds, milliseconds or seconds since 1970, perhaps between words.
UNIX_TIME_IN_NAME = re.compile(
    r"(?:.*[^\d.])?(\d{19}|1\d{15}|1\d{12}(?:\.\d+)?|\d{10}\.\d+|1\d{9}[-_]\d{1,9})\D*"
)
SECONDS_AS_NAME = re.compile(r"\d{1,10}\.\d+")
TIMES_NAMES = [
    f"{stem}.{kind}" for kind in ("txt", "csv") for stem in ("times", "timestamps", "frame_timestamps")
]
LARGEST_INDEX = 10**7


def stamps_in_names(files: Sequence[Path], any_number: bool = False) -> list[int] | None:
    """The times of files that are all named by Unix times or by seconds, or with `any_number` by any time."""
    times = []
    widths = set()  # of the numbers that follow the seconds after a dash
    for path in files:
        if found := UNIX_TIME_IN_NAME.fullmatch(path.stem):
            times.append(Decimal(re.sub("[-_]", ".", found[1])))
            if fraction := re.search(r"[-_](\d+)", found[1]):
                widths.add(len(fraction[1]))
        elif SECONDS_AS_NAME.fullmatch(path.stem) or (
            any_number and re.fullmatch(r"[1-9]\d{7,18}", path.stem)
        ):
            times.append(Decimal(path.stem))
        else:
            return None
    if not times or max(widths, default=9) not in (6, 9):  # a shorter one may count the frames of a second
        return None
    usual = SECONDS if "." in files[0].stem else NANOSECONDS
    return in_nanoseconds(times, usual, f"the names in {files[0].parent}")


def _time_column(table: Table) -> int:
    """The one named so, else the first of numbers, unless that counts the frames and the next has times."""
    sample = table.rows[:SAMPLE_LINES]
    numeric = sorted(
        {index for row in sample for index, field in enumerate(row.fields) if number(field) is not None}
    )
    if not numeric:
        raise table.error(sample[0], "there is no time")
    named = table.time_column
    if named is not None and named in numeric:
        return named
    if len(numeric) == 1 or any(map(is_picture_name, sample[0].fields[numeric[0] : numeric[1]])):
        return numeric[0]
    counts = all(value == int(value) and value < LARGEST_INDEX for value in table.column(numeric[0]))
    return numeric[1] if counts and mostly_rises(table.column(numeric[1])) else numeric[0]


def listed_stamps(table: Table, usual: Unit, files: Sequence[Path] = ()) -> list[int]:
    """Each row's time in nanoseconds. Where those have lost their digits, the names of `files` stand in."""
    if not table.rows:
        return []
    times = table.times(_time_column(table))
    if len(times) > 2 and 2 * len(set(times)) <= len(times):
        problem = (
            f"most times in {table.path} repeat, such as {times[0]}: a spreadsheet has rounded them, "
            "or a decimal comma divides them"
        )
        if not (stamps := stamps_in_names(files)):
            raise InputError(f"{problem}. Write them with all their digits and a decimal point")
        log.warning("%s. Using the times in the images' names", problem)
        return stamps
    return in_nanoseconds(times, usual, table.path, table.header)


def listed_name(row: Row) -> str | None:
    """The picture that a row names. Spaces in the name may have divided it into several fields."""
    end = next((index for index, field in enumerate(row.fields) if is_picture_name(field)), None)
    if end is None:
        return row.fields[-1] if row.fields[-1] and number(row.fields[-1]) is None else None
    start = next(index for index, field in enumerate(row.fields) if number(field) is None)
    return " ".join(row.fields[start : end + 1]).strip().replace("\\", "/")


def listed_files(table: Table, folder: Path, pictures: Sequence[Path] = ()) -> list[Path]:
    """Each row's file in `folder`. A row without a name must start with the stem of one of `pictures`."""
    by_stem = {path.stem: path for path in pictures}
    files = []
    for row in table.rows:
        name = listed_name(row)
        if name is not None:
            # The path may also start at the listing, or on the machine that wrote it.
            places = folder / name, table.path.parent / name, folder / Path(name).name
            files.append(next((path for path in places if _exists(path)), places[0]))
        elif row.fields[0] in by_stem:
            files.append(by_stem[row.fields[0]])
        else:
            raise table.error(row, f"there is no image's name ({' '.join(sorted(SUFFIXES))})")
    return files


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except (OSError, ValueError):  # a name that is too long, or holds a null
        return False
