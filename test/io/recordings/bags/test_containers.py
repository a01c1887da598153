import gc
import tempfile

import numpy as np
import pytest
import zstandard

from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.io.recordings.bags.files import bag_files
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import image, values, write_bag

FRAMES = 30
EXPECTED = [(START_NS + n * 10**6, n) for n in range(FRAMES)]


def noisy_bag(path, kind):
    """Noise, so that it spans several chunks however it is compressed."""
    pixels = np.random.default_rng(0).integers(0, 256, (FRAMES, 240, 320), np.uint8)
    pixels[:, 0, 0] = range(FRAMES)
    return write_bag(path, [("/image", image(each, milliseconds=n)) for n, each in enumerate(pixels)], kind)


@pytest.mark.parametrize(
    "kind",
    [
        "sqlite3",
        "mcap",
        "sqlite3 zstd",
        "mcap zstd",
        "sqlite3 zstd file",
        "mcap zstd file",
        "ros1",
        "ros1 lz4",
    ],
)
def test_each_kind_of_bag_whole_and_cut_short(tmp_path, kind, caplog):
    bag = file = noisy_bag(tmp_path / ("a.bag" if "ros1" in kind else "bag"), kind)
    assert values(open_recording(bag)) == EXPECTED
    if bag.is_dir():
        (bag / "metadata.yaml").unlink()
        (file,) = bag.iterdir()
        assert values(open_recording(bag)) == values(open_recording(file)) == EXPECTED
    assert "cut short" not in caplog.text

    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    part = values(open_recording(bag))
    assert 0 < len(part) < FRAMES
    assert part == EXPECTED[: len(part)]
    assert caplog.text.count(f"{file} is cut short") == 1


def test_a_ros1_bag_whose_recorder_was_killed(tmp_path):
    """It has no index, and its open chunk no length."""
    bag = noisy_bag(tmp_path / "a.bag.active", "ros1")
    data = bytearray(bag.read_bytes())
    length = data.index(b"size=", 4096) + 9
    data[length : length + 4] = bytes(4)
    bag.write_bytes(data[:300_000])
    assert values(open_recording(bag)) == EXPECTED[:3]


@pytest.mark.parametrize("name", ["run.mcap", "run.zst", "run"])
def test_a_packed_bag_is_told_by_its_content_and_leaves_no_copy(tmp_path, name, monkeypatch):
    (packed,) = noisy_bag(tmp_path / "bag", "mcap zstd file").glob("*.zstd")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert values(open_recording(packed.rename(tmp_path / name))) == EXPECTED
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_bag_unpacked_by_hand_is_read_once(tmp_path):
    bag = noisy_bag(tmp_path / "bag", "sqlite3 zstd file")
    (packed,) = bag.glob("*.zstd")
    with zstandard.open(packed) as file:
        packed.with_suffix("").write_bytes(file.read())
    assert len(bag_files(bag)) == 1
    packed.unlink()
    assert values(open_recording(bag)) == EXPECTED


@pytest.mark.parametrize("kind", ["mcap", "ros1 lz4"])
def test_a_damaged_chunk_costs_only_its_own_frames(tmp_path, kind, caplog):
    bag = noisy_bag(tmp_path / "a.bag", kind)
    file = bag if bag.is_file() else next(bag.glob("*.mcap"))
    data = bytearray(file.read_bytes())
    if "ros1" in kind:
        data[data.index(b"\x04\x22\x4d\x18")] = 0  # the first LZ4 frame's mark
    else:
        chunk = 17 + int.from_bytes(data[9:17], "little")  # after the mark and the header
        data[chunk + 25] ^= 1  # its unpacked size
    file.write_bytes(data)
    part = values(open_recording(bag))
    assert FRAMES / 3 < len(part) < FRAMES
    assert part == EXPECTED[-len(part) :]
    assert "damaged" in caplog.text


def test_a_database_that_is_cut_within_a_page_gives_no_image_that_ends_in_zeros(tmp_path):
    entries = [("/image", image(np.full((240, 320), 200, np.uint8), milliseconds=n)) for n in range(5)]
    (file,) = write_bag(tmp_path / "bag", entries, "sqlite3").glob("*.db3")
    data = file.read_bytes()
    file.write_bytes(data[: data.rindex(bytes([200] * 2000)) + 1000])
    assert {frame.images[0].min() for frame in open_recording(file).frames()} == {200}
