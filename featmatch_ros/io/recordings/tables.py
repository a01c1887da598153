"""Tables of times, numbers and file names, as data sets, scripts and spreadsheets write them."""

import csv
import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from featmatch_ros.errors import InputError
from featmatch_ros.files import read_bytes
from featmatch_ros.io.text import MAX_BYTES, read_text
from featmatch_ros.pictures import SUFFIXES

NUMBER = re.compile(r"[-+]?(\d{1,30}([.,]\d*)?|[.,]\d+)([eE][-+]?\d{1,3})?")
DATE = re.compile(r"(\d{4}[-/]\d\d[-/]\d\d)[T ](\d\d:\d\d:\d\d)([.,]\d+)?(?:Z|([-+]\d\d):?(\d\d))?")
COMMENT = re.compile(r"#(?!DIV/0!|N/A|VALUE!|REF!|NUM!|NAME\?)")  # but not a spreadsheet's error
TIME_NAME = r"^(?!.*expos).*(time|stamp)|^(t|ts|sec|secs|seconds)\b"  # of a column
# The names of a time's second column, by its digits.
FRACTION_NAMES = {9: r"(\b|_)(ns|nsecs?|nanosec\w*)$", 6: r"(\b|_)(us|usecs?|microsec\w*)$"}
UNIT_NAME = re.compile(r"[\[(]?([mnuµ]?(s|sec|m|g)|m?(rad|deg|°|dps).*|m[ /].*|-)[\])]?")
MAX_LINES, MAX_FIELDS, MAX_LINE_LENGTH = 1_500_000, 15_000_000, 10_000  # an hour of an IMU at 400 Hz fits
SAMPLE_LINES = 50  # that decide the delimiter


class Row(NamedTuple):
    """The fields of one line, and the line's number from 1."""

    line: int
    fields: list[str]


class Table(NamedTuple):
    """A file's rows, and the comments and titles that come before the first."""

    path: Path
    header: str
    names: list[str]  # of the columns, in lower case; none unless a line of the header has one for each
    rows: list[Row]

    def named(self, pattern: str) -> int | None:
        """The first column whose name matches."""
        return next((index for index, name in enumerate(self.names) if re.search(pattern, name)), None)

    @property
    def time_column(self) -> int | None:
        """The one that is named so. A message's own stamp goes before the time at which it was recorded."""
        stamp = self.named(r"header.stamp")
        return self.named(TIME_NAME) if stamp is None else stamp

    def error(self, row: Row, problem: str) -> InputError:
        """An error that names the line and shows it."""
        return InputError(f"{self.path}, line {row.line}: {problem}: '{' '.join(row.fields)[:80]}'")

    def column(self, index: int) -> list[Decimal]:
        """A column of numbers or dates, which every row must have."""
        values = []
        for row in self.rows:
            value = number(row.fields[index]) if index < len(row.fields) else None
            if value is None:
                raise self.error(row, f"column {index + 1} should hold a time or a number")
            values.append(value)
        return values

    def times(self, index: int) -> list[Decimal]:
        """A column of times. If the next is named as their nanoseconds or microseconds, it is added."""
        values = self.column(index)
        following = self.names[index + 1] if index + 1 < len(self.names) else ""
        for digits, pattern in FRACTION_NAMES.items():
            if re.search(pattern, following) and all(value == int(value) for value in values):
                parts = self.column(index + 1)
                if all(0 <= part < 10**digits for part in parts):
                    return [whole + part.scaleb(-digits) for whole, part in zip(values, parts, strict=True)]
        return values


def number(field: str) -> Decimal | None:
    """A number, with a decimal point or comma, or a date and time as Unix seconds. Else None."""
    if NUMBER.fullmatch(field):
        return Decimal(field.replace(",", "."))
    if not (date := DATE.fullmatch(field)):
        return None
    day, clock, fraction, hours, minutes = date.groups("")
    try:
        moment = datetime.fromisoformat(f"{day.replace('/', '-')}T{clock}{hours or '+00'}:{minutes or '00'}")
    except ValueError:
        return None
    return int(moment.timestamp()) + Decimal(f"0{fraction.replace(',', '.')}")


def mostly_rises(values: Sequence[Decimal]) -> bool:
    """As times do, whatever odd stamp or jump they hold."""
    return 3 * sum(later > earlier for earlier, later in pairwise(values)) >= 2 * (len(values) - 1)


def is_picture_name(field: str) -> bool:
    """Whether a field ends like a picture's file name."""
    return field.lower().endswith(tuple(SUFFIXES))


def _has_decimal_commas(lines: list[str]) -> bool:
    """In lines that spaces or tabs divide, or that hold a single number."""
    words = [line.split() for line in lines]
    if not all(NUMBER.fullmatch(word) and word[-1] != "," for line in words for word in line if "," in word):
        return False
    if any(len(line) > 1 for line in words):
        return True
    # 0,033 and 0,066 are two times; 0,033 and 1,066 are two rows of an index and a time.
    wholes = [line[0].partition(",")[0] for line in words]
    return any(earlier == later for earlier, later in pairwise(wholes))


def _delimiter(lines: list[str]) -> str:
    sample = [
        line for line in lines if re.match(r"[\s\"']*[-+.]?\d", line) or is_picture_name(line.rstrip('" '))
    ]
    sample = (sample or lines)[-SAMPLE_LINES:]

    def divides(delimiter: str) -> bool:
        return 2 * sum(delimiter in line for line in sample) > len(sample)

    for delimiter in ";|":
        if divides(delimiter):
            return delimiter
    if divides(",") and not _has_decimal_commas([line.replace('"', "") for line in sample]):
        return ","
    return " "


def _fields(line: str, delimiter: str) -> list[str]:
    line = DATE.sub(lambda date: date[0].replace(" ", "T"), line)
    line = re.sub(r"\s", " ", line)  # tabs and no-break spaces
    try:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        fields = [line]
    return [field.strip(" '") for field in fields if field or delimiter != " "]


def _names(header: list[str], delimiter: str, row: list[str]) -> list[str]:
    """From the header's last line that has a word for each of a row's fields. A line of units is added."""
    widths = range(max(index for index, field in enumerate(row, 1) if field), len(row) + 1)
    units = [""] * len(row)
    for line in reversed(header[-SAMPLE_LINES:]):
        line = line.lstrip("#% ").lower()
        splits = (
            _fields(line, delimiter),
            *(list(map(str.strip, line.split(other))) for other in "\t,;"),
            re.findall(r"\S+(?: [\[(].*?[\])])?", line),  # as in `x [m] y [m]`
        )
        words = next((each for each in splits if len(each) in widths), [])
        if 2 * sum(bool(UNIT_NAME.fullmatch(word)) for word in words) > len(words) > 1:
            units = [f" [{word.strip('[]()')}]" for word in words]
        elif words:
            return [word.rstrip(",;") + unit for word, unit in zip(words, units, strict=False)]
    return []


def _without_empty_columns(rows: list[Row], names: list[str]) -> tuple[list[Row], list[str]]:
    used = sorted({index for row in rows for index, field in enumerate(row.fields) if field})

    def kept(fields: list[str]) -> list[str]:
        return [fields[index] for index in used if index < len(fields)]

    return [Row(row.line, kept(row.fields)) for row in rows], kept(names)


def _lines(path: Path) -> list[str]:
    """Within limits, since a field takes some hundred bytes of memory however short it is."""
    data = read_bytes(path, MAX_BYTES)
    if max(map(data.count, b"\r\n")) >= MAX_LINES:
        raise InputError(f"{path} has over {MAX_LINES} lines, which is the limit for a table")
    if max(map(data.count, b",;| \t")) >= MAX_FIELDS:
        raise InputError(f"{path} has over {MAX_FIELDS} fields, which is the limit for a table")
    lines = read_text(path).splitlines()
    if max(map(len, lines), default=0) > MAX_LINE_LENGTH:
        raise InputError(f"{path} is no table: a line has over {MAX_LINE_LENGTH} characters")
    return lines


def read_table(path: Path) -> Table:
    """Fields are divided by commas, semicolons or white space, and may be quoted. `#` starts a comment."""
    lines = _lines(path)
    delimiter = _delimiter([line for line in lines if line.strip() and not line.startswith("#")])
    header: dict[str, None] = {}  # its lines, which a logger may repeat
    rows: list[Row] = []
    for line_number, line in enumerate(lines, 1):
        fields = _fields(re.sub(r"\s#\s.*", "", line) if rows else line, delimiter)
        if not any(fields):
            continue
        first = next(filter(None, fields))
        is_comment = COMMENT.match(first)
        is_data = not is_comment and (number(first) is not None or any(map(is_picture_name, fields)))
        if is_data or (rows and not is_comment and line not in header):
            rows.append(Row(line_number, fields))
        elif not rows:
            header[line] = None
    rows, names = _without_empty_columns(
        rows, _names(list(header), delimiter, rows[0].fields) if rows else []
    )
    return Table(path, "\n".join([*header, *names]), names, rows)
