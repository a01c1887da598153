from featmatch_ros.io.recordings.bags import shared_pass
from featmatch_ros.io.recordings.bags.container import Record
from featmatch_ros.io.recordings.bags.sqlite_file import SqliteFile
from featmatch_ros.io.recordings.recording import open_recording


def test_both_cameras_and_the_imu_share_one_pass(room_bag, monkeypatch):
    recording = open_recording(room_bag, stereo=True)
    passes = []
    records = SqliteFile.records
    monkeypatch.setattr(
        SqliteFile, "records", lambda file, topics: passes.append(topics) or records(file, topics)
    )
    assert sum(frame.images[1] is not None and bool(frame.imu) for frame in recording.frames()) == 12
    cameras = {f"/{side}/{name}" for side in ("left", "right") for name in ("image_raw", "camera_info")}
    assert passes == [cameras | {"/imu"}]


def test_a_topic_that_pauses_does_not_make_the_others_pile_up(monkeypatch):
    monkeypatch.setattr(shared_pass, "MAX_WAITING_BYTES", 25)
    bag = [Record("busy" if 0 < time < 99 else "rare", time, bytes(10)) for time in range(100)]
    read_in_full = []

    def read(topics):
        for record in bag:
            if record.topic in topics:
                read_in_full.append(record.topic)
                yield record

    shared = shared_pass.SharedPass(read)
    busy = shared.follow("busy")
    rare = shared.follow("rare")
    assert [record.time_ns for record in rare] == [0, 99]
    assert read_in_full.count("busy") == 3
    assert [record.time_ns for record in busy] == list(range(1, 99))
