"""Properties of the parsers that are ours: the true values from any spelling, and else only an InputError."""

import io
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from featmatch_ros import InputError
from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.io.recordings import tables
from featmatch_ros.io.recordings.bags.ros1_records import read_messages
from featmatch_ros.io.recordings.imu_files import imu_file
from featmatch_ros.io.recordings.listings import listed_files, listed_stamps, stamps_in_names
from featmatch_ros.io.recordings.recording import open_recording
from featmatch_ros.io.recordings.time_units import SECONDS, UNITS
from support.recordings import flat, image, imu, values, write_bag

SPELLINGS = st.sampled_from([(",", "."), (", ", "."), (" ", "."), ("\t", "."), (";", ","), ("\t", ",")])
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r"])
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])
NUMBERS = "0 1 2 -1 0.5 1,5 9.8 1e999 1e-999 nan inf 1700000000.5 2024-02-30T01:02:03".split()
FIELDS = st.sampled_from([*NUMBERS, *'a.png # " time gx ax sec nsec é ٣ ²'.split(), "", "\0"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@st.composite
def stamp_lists(draw):
    """Twelve Unix times in whole milliseconds, at 5 to 100 Hz."""
    start, period = draw(st.integers(0, 10**6)), draw(st.integers(10, 200))
    return [START_NS + (start + index * period) * 10**6 for index in range(12)]


@settings(max_examples=60)
@given(stamp_lists(), st.sampled_from(UNITS), SPELLINGS, LINE_ENDS, ENCODINGS, st.booleans())
def test_a_listing_gives_its_times_and_names_however_it_is_saved(
    folder, stamps, unit, spelling, end, encoding, titled
):
    delimiter, point = spelling
    times = (f"{Decimal(stamp) * unit.per_second / 10**9:.3f}".replace(".", point) for stamp in stamps)
    lines = [f"{time}{delimiter}{index}.png" for index, time in enumerate(times)]
    (folder / "rgb.txt").write_bytes(end.join([f"time{delimiter}file"] * titled + lines).encode(encoding))
    table = tables.read_table(folder / "rgb.txt")
    assert listed_stamps(table, SECONDS) == stamps
    assert [path.name for path in listed_files(table, folder)] == [f"{index}.png" for index in range(12)]


@given(
    stamp_lists(),
    st.sampled_from(["{}.{}", "{}.{:09d}", "left_{}_{:09d}", "trimmed"]),
    st.integers(0, 999_999),
)
def test_names_give_their_times_with_or_without_zeros(stamps, pattern, jitter):
    stamps = [stamp + jitter for stamp in stamps]
    names = [pattern.format(*divmod(stamp, 10**9)) for stamp in stamps]
    if pattern == "trimmed":
        names = [f"{stamp // 10**9}.{f'{stamp % 10**9:09d}'.rstrip('0') or 0}" for stamp in stamps]
    assert stamps_in_names([Path(f"{name}.png") for name in names]) == stamps


@settings(max_examples=150)
@given(st.lists(st.lists(FIELDS, min_size=1, max_size=8), max_size=5), SPELLINGS)
def test_any_table_gives_finite_values_or_an_input_error(folder, rows, spelling):
    path = folder / "any.csv"
    path.write_text("\n".join(spelling[0].join(row) for row in rows), "utf-8")
    with suppress(InputError):
        assert all(abs(stamp) < 2**63 for stamp in listed_stamps(tables.read_table(path), SECONDS))
    with suppress(InputError):
        assert np.isfinite([[*each.gyro, *each.accel] for each in imu_file(path).samples()]).all()


@pytest.fixture(scope="module", params=["mcap", "mcap zstd", "sqlite3", "ros1", "ros1 lz4"])
def bag(request, tmp_path_factory):
    """A bag's one file, and its bytes."""
    entries = [
        entry for n in range(4) for entry in (("/image", image(flat(n), milliseconds=n)), ("/imu", imu(n)))
    ]
    path = write_bag(tmp_path_factory.mktemp("bag") / "a.bag", entries, request.param)
    path = path if path.is_file() else next(path.glob("a.bag*"))
    return path, path.read_bytes()


@settings(max_examples=25)
@given(st.floats(0, 1))
def test_a_bag_cut_anywhere_gives_its_first_frames_or_an_input_error(bag, share):
    path, data = bag
    path.write_bytes(data[: int(share * len(data))])
    with suppress(InputError):
        found = values(open_recording(path))
        assert found == [(START_NS + n * 10**6, n) for n in range(len(found))]


@settings(max_examples=40)
@given(st.randoms(use_true_random=False))
def test_a_bag_with_wrong_bytes_gives_no_more_frames_than_it_had_or_an_input_error(bag, random):
    path, data = bag
    damaged = bytearray(data)
    used = np.flatnonzero(~np.isin(damaged, (0, 32)))  # but not padding
    for _ in range(3):
        damaged[used[random.randrange(len(used))]] = random.randrange(256)
    path.write_bytes(damaged)
    with suppress(InputError):
        assert len(values(open_recording(path))) <= 4


def test_chunks_within_chunks_are_not_followed():
    def record(data):
        header = b"".join(
            len(field).to_bytes(4, "little") + field for field in (b"op=\5", b"compression=none")
        )
        return b"".join(len(block).to_bytes(4, "little") + block for block in (header, data))

    data = b""
    for _ in range(1500):
        data = record(data)
    assert list(read_messages(io.BytesIO(b"#ROSBAG V2.0\n" + data), "nested")) == []


@pytest.mark.parametrize(
    ("text", "limit"),
    [("1\n" * 200, "100 lines"), (("1," * 40 + "\n") * 30, "1000 fields"), ("1" * 20_000, "10000 char")],
)
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, text, limit):
    monkeypatch.setattr(tables, "MAX_LINES", 100)
    monkeypatch.setattr(tables, "MAX_FIELDS", 1000)
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=limit):
        tables.read_table(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("0.1,\n0.2,", "line 2: there is no image's name"), (",a.png\n,b.png", "line 2: there is no time")],
)
def test_a_listing_with_an_empty_column_says_which(tmp_path, rows, cause):
    (tmp_path / "list.csv").write_text(f"time,file\n{rows}")
    with pytest.raises(InputError, match=cause):
        open_recording(tmp_path / "list.csv")
