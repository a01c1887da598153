import os
import struct
from contextlib import closing

import av
import cv2
import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.io.output.video_writer import VideoWriter
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import flat, values


@pytest.mark.parametrize("name", ["a b;c.AVI", os.fsdecode(b"caf\xe9.mp4")], ids=["punctuation", "latin-1"])
def test_video(tmp_path, name):
    writer = VideoWriter(tmp_path / name, 10)
    for value in (50, 100, 150):
        writer.write(np.full((48, 64, 3), value, np.uint8))
    writer.close()
    assert np.allclose(values(open_recording(tmp_path / name)), [(0, 50), (1e8, 100), (2e8, 150)], atol=5)


def three_frames(path):
    with closing(VideoWriter(path, 30)) as writer:
        for value in (50, 100, 150):
            writer.write(np.full((48, 64, 3), value, np.uint8))
    return path


@pytest.mark.parametrize(
    ("name", "text", "start"),
    [
        ("frame_timestamps.txt", "Frame timestamp[nanosec]\n7000000000\n7100000000\n7300000000", 7 * 10**9),
        ("movie_timestamps.csv", "frame,time\n0,1700000000.0\n1,1700000000.1\n2,1700000000.3", START_NS),
        ("movie.pts", "# timecode format v2\n0.000\n100.000\n300.000", 0),
    ],
)
def test_a_loggers_times_beside_the_video_are_its_stamps(tmp_path, name, text, start):
    (tmp_path / name).write_text(text)
    stamps, greys = zip(*values(open_recording(three_frames(tmp_path / "movie.mp4"))), strict=True)
    assert stamps == (start, start + 10**8, start + 3 * 10**8)
    assert greys == pytest.approx((50, 100, 150), abs=5)


def test_times_for_another_number_of_frames_are_not_used(tmp_path, caplog):
    (tmp_path / "times.txt").write_text("7.0\n7.1")
    assert values(open_recording(three_frames(tmp_path / "movie.mkv")))[0][0] == 0
    assert "2 times for 3 frames" in caplog.text


def test_a_bare_stream_has_no_rate_until_its_times_are_given(tmp_path, caplog):
    path = tmp_path / "movie.mjpeg"
    path.write_bytes(b"".join(cv2.imencode(".jpg", flat(value))[1].tobytes() for value in (50, 100, 150)))
    assert not open_recording(path).left.has_rate
    assert "Give --fps" in caplog.text
    (tmp_path / "movie.txt").write_text("0.0\n0.1\n0.3")
    assert np.allclose(values(open_recording(path)), [(0, 50), (1e8, 100), (3e8, 150)], atol=5)


WALL = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (96, 220), np.uint8), (0, 0), 1.2)
PICTURES = [WALL[:, 3 * index :][:, :128].copy() for index in range(30)]
X264 = "libx264", {"x264-params": "bframes=0:scenecut=0"}
X264_REORDERED = "libx264", {"x264-params": "bframes=2:b-adapt=0:scenecut=0"}
X265 = "libx265", {"x265-params": "bframes=0:scenecut=0:log-level=none:pools=none"}


def sliding_wall(path, encoder, options, kept_share=1, first=0):
    """PICTURES at 20 Hz with a keyframe in twelve. The fifth packet keeps only a share of its bytes."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(encoder, 20, options={"g": "12", "b": "3M", **options})
        context = stream.codec_context
        context.width, context.height = 128, 96
        context.pix_fmt = "yuvj420p" if encoder == "mjpeg" else "yuv420p"
        frames = [av.VideoFrame.from_ndarray(picture, "gray") for picture in PICTURES]
        for index, frame in enumerate(frames, first):
            frame.pts = index
        packets = [packet for frame in (*frames, None) for packet in stream.encode(frame)]
        whole = packets[4]
        packets[4] = cut = av.Packet(bytes(whole)[: int(kept_share * whole.size)])
        cut.pts, cut.dts, cut.time_base, cut.stream = whole.pts, whole.dts, whole.time_base, stream
        container.mux([packet for packet in packets if packet.size])
    return path


def shown(path, **options):
    """The indices of the pictures that a video gives. Each must be whole, and at its own time."""
    frames = {round(each.stamp_ns / 5e7): each.images[0] for each in open_recording(path, **options).frames()}
    for index, image in frames.items():
        assert cv2.absdiff(image, PICTURES[index]).mean() < 2.5, index
    return set(frames)


@pytest.mark.parametrize(
    ("suffix", "codec", "kept_share"),
    [
        ("mp4", X264, 0),
        ("mp4", X264, 0.5),
        ("mkv", X264_REORDERED, 0),
        ("ts", X264_REORDERED, 0.5),
        ("avi", X264_REORDERED, 0.5),
        ("h264", X264_REORDERED, 0.5),
        ("mkv", X265, 0),
        ("avi", ("mpeg4", {}), 0.5),
        ("ts", ("mpeg2video", {}), 0.5),
        ("avi", ("mjpeg", {}), 0.5),
    ],
)
def test_no_picture_that_rests_on_a_lost_or_damaged_one_is_given(tmp_path, caplog, suffix, codec, kept_share):
    assert shown(sliding_wall(tmp_path / f"whole.{suffix}", *codec)) == set(range(30))
    assert not caplog.text
    lossy = sliding_wall(tmp_path / f"lossy.{suffix}", *codec, kept_share)
    assert shown(lossy) >= {0, 1, 2, *range(12, 30)}
    assert "lost or damaged" in caplog.text


@pytest.mark.parametrize("codec", [X264_REORDERED, X265], ids=["H.264", "H.265"])
def test_a_transport_stream_may_lose_a_network_packet_anywhere_after_its_first_picture(tmp_path, codec):
    data = (path := sliding_wall(tmp_path / "movie.ts", *codec)).read_bytes()
    for start in range(60 * 188, len(data), 13 * 188):
        path.write_bytes(data[:start] + data[start + 188 :])
        assert len(shown(path)) >= 15


def test_pictures_that_are_left_out_keep_their_places_at_the_users_rate(tmp_path):
    assert shown(sliding_wall(tmp_path / "movie.h264", *X264, 0.5), rate=20) == {0, 1, 2, 3, *range(12, 30)}


def test_a_loggers_times_hold_when_a_packet_is_lost(tmp_path):
    (tmp_path / "movie.txt").write_text("".join(f"{100 + index / 10}\n" for index in range(30)))
    frames = list(open_recording(sliding_wall(tmp_path / "movie.mp4", *X264, 0)).frames())
    assert frames[4].stamp_ns == 101_200_000_000
    assert cv2.absdiff(frames[4].images[0], PICTURES[12]).mean() < 2.5


def test_the_videos_own_times_file_must_fit_it(tmp_path):
    (tmp_path / "movie_timestamps.txt").write_text("7.0\n7.1")
    with pytest.raises(InputError, match=r"2 times for 3 frames.*--fps"):
        open_recording(three_frames(tmp_path / "movie.mkv"))
    assert values(open_recording(tmp_path / "movie.mkv", rate=10))[1][0] == 10**8


def test_a_phones_video_is_turned_as_players_turn_it(tmp_path):
    path = sliding_wall(tmp_path / "movie.mp4", *X264)
    upright, turned = (struct.pack(">5i", a, b, 0, -b, a) for a, b in ((1 << 16, 0), (0, 1 << 16)))
    before, _, after = path.read_bytes().rpartition(upright)  # the start of the track's matrix
    path.write_bytes(before + turned + after)
    image = next(open_recording(path).frames()).images[0]
    assert cv2.absdiff(image, cv2.rotate(PICTURES[0], cv2.ROTATE_90_CLOCKWISE)).mean() < 2.5
    assert cv2.absdiff(image, cv2.VideoCapture(str(path)).read()[1][..., 0]).mean() < 2.5


def test_a_video_that_was_trimmed_between_keyframes_starts_at_the_cut(tmp_path, caplog):
    frames = list(open_recording(sliding_wall(tmp_path / "cut.mp4", *X264_REORDERED, first=-4)).frames())
    assert [frame.stamp_ns for frame in frames] == [n * 5 * 10**7 for n in range(26)]
    assert cv2.absdiff(frames[0].images[0], PICTURES[4]).mean() < 2.5
    assert not caplog.text
