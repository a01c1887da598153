"""Small files that unpack to far more. The limits are lowered, so that the tests stay small too."""

import os
import tempfile

import numpy as np
import pytest
import zstandard
from mcap.writer import CompressionType, Writer

from featmatch_ros import InputError
from featmatch_ros.io.recordings.bags import unpacking
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import flat, image, values, write_bag

BLACK = [("/image", image(np.zeros((2048, 2048), np.uint8)))]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_CHUNK_BYTES", 1 << 20)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


@pytest.mark.parametrize("compression", [CompressionType.ZSTD, CompressionType.LZ4])
@pytest.mark.parametrize("is_honest", [True, False])
def test_an_mcap_chunk_past_the_limit_is_refused_whatever_size_it_states(
    tmp_path, scratch, compression, is_honest
):
    path = tmp_path / "a.mcap"
    with path.open("wb") as file:
        writer = Writer(file, compression=compression)
        writer.start()
        channel = writer.register_channel(
            "/image", "cdr", writer.register_schema("sensor_msgs/msg/Image", "", b"")
        )
        writer.add_message(channel, 0, bytes(1 << 22), 0)
        writer.finish()
    if not is_honest:
        data = bytearray(path.read_bytes())
        size = data.index(compression.name.lower().encode()) - 16
        data[size : size + 8] = (100).to_bytes(8, "little")
        path.write_bytes(data)
    with pytest.raises(InputError, match="chunk over the limit of 1 MiB"):
        values(open_recording(path))


@pytest.mark.parametrize("cut", [0, 50])
def test_a_ros1_chunk_likewise_with_or_without_the_index(tmp_path, scratch, cut):
    bag = write_bag(tmp_path / "a.bag", BLACK, "ros1 lz4")
    os.truncate(bag, bag.stat().st_size - cut)
    with pytest.raises(InputError, match="chunk over the limit"):
        values(open_recording(bag))


def test_a_packed_file_of_zeros_is_refused_and_leaves_nothing(tmp_path, scratch):
    path = tmp_path / "a.db3.zstd"
    path.write_bytes(zstandard.compress(b"SQLite format 3\0" + bytes(1 << 23)))
    with pytest.raises(InputError, match="over 200 times its size"):
        open_recording(path)
    assert not list(scratch.iterdir())


def test_the_copy_that_a_killed_run_left_is_removed_but_not_one_in_use(tmp_path, scratch):
    bag = write_bag(tmp_path / "bag", [("/image", image(flat(7)))], "sqlite3 zstd file")
    abandoned = scratch / ".featmatch-bag.0123abcd.partial"
    abandoned.touch()
    first, second = open_recording(bag), open_recording(bag)
    assert not abandoned.exists()
    assert values(first) == values(second) != []
