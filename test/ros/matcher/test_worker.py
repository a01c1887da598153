import threading
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import pytest

from featmatch_ros.ros.matcher.worker import Collected, Worker


@pytest.fixture
def errors():
    return []


@pytest.fixture
def worker(errors):
    made = Worker(errors.append)
    yield made
    made.close()


@contextmanager
def held(worker):
    """Nothing runs inside the block, and everything has run after it."""
    started = threading.Event()
    go = threading.Event()
    worker.call(lambda: (started.set(), go.wait()))
    try:
        assert started.wait(60)
        yield
    finally:
        go.set()
    assert worker.idle.wait(60)


def published(job):
    """A frame whose only work is its publication."""
    return lambda: lambda: Collected(job)


def test_calls_come_first_and_then_the_cameras_take_turns(worker):
    done = []
    with held(worker):
        for name in ("a1", "a2", "a3", "b1", "b2"):
            assert not worker.post(name[0], published(partial(done.append, name)), 3)
        worker.call(partial(done.append, "call"))
    assert done == ["call", "a1", "b1", "a2", "b2", "a3"]


def test_a_full_queue_loses_its_oldest_frame(worker):
    done = []
    with held(worker):
        assert [worker.post("a", published(partial(done.append, n)), 2) for n in range(4)] == [0, 0, 1, 1]
    assert done == [2, 3]


def test_a_worker_that_has_yet_to_wake_is_not_busy(worker):
    done = []
    assert worker.idle.wait(60)
    with worker._changed:  # it cannot wake without this lock
        assert [worker.post("a", published(partial(done.append, n)), 1) for n in range(2)] == [0, 0]
    assert worker.idle.wait(60)
    assert done == [0, 1]


def test_discard_drops_one_cameras_frames(worker):
    done = []
    with held(worker):
        for camera in "aab":
            worker.post(camera, published(partial(done.append, camera)), 5)
        assert worker.discard("a") == 2
    assert done == ["b"]


def test_a_call_runs_on_the_workers_thread_and_keeps_its_error_to_itself(worker, errors):
    with pytest.raises(ValueError, match="invalid literal"):
        worker.call(partial(int, "x")).result()
    assert worker.call(threading.get_ident).result() != threading.get_ident()
    assert errors == []


def test_the_poll_runs_before_a_frame_and_while_idle(worker):
    polls = threading.Semaphore(0)
    done = []

    def poll():
        done.append("poll")
        polls.release()
        return 0.001

    worker.poll(poll)
    assert all(polls.acquire(timeout=60) for _ in range(5))
    with held(worker):
        for frame in "ab":
            worker.post("a", published(partial(done.append, frame)), 2)
    assert done[done.index("a") :][:3] == ["a", "poll", "b"]


def frame_of(done, name, may_wait=True, meanwhile=lambda: None):
    def collect():
        done.append(f"collect {name}")
        meanwhile()
        return Collected(partial(done.append, f"publish {name}"), may_wait)

    def submit():
        done.append(f"submit {name}")
        return collect

    return submit


@pytest.mark.parametrize(
    ("may_wait", "between"), [(True, ["submit 2", "publish 1"]), (False, ["publish 1", "submit 2"])]
)
def test_a_frame_that_may_wait_is_published_once_the_next_is_submitted(worker, may_wait, between):
    done = []
    with held(worker):
        for name in "12":
            worker.post("a", frame_of(done, name, may_wait), 5)
    assert done == ["submit 1", "collect 1", *between, "collect 2", "publish 2"]


def test_a_frame_is_published_even_if_the_next_one_fails(worker, errors):
    done = []
    with held(worker):
        worker.post("a", frame_of(done, "1"), 5)
        worker.post("a", partial(int, "x"), 5)
    assert done == ["submit 1", "collect 1", "publish 1"]
    assert [type(error) for error in errors] == [ValueError]


def test_no_frame_is_in_hand_during_a_call(worker):
    done = []
    with held(worker):
        worker.post("a", frame_of(done, "1", meanwhile=lambda: worker.call(partial(done.append, "call"))), 5)
        worker.post("a", frame_of(done, "2"), 5)
    assert done[:5] == ["submit 1", "collect 1", "publish 1", "call", "submit 2"]


def test_after_a_frame_fails_only_calls_run(worker, errors):
    done = []
    with held(worker):
        worker.post("a", published(partial(int, "x")), 5)
        worker.post("a", published(partial(done.append, "frame")), 5)
    worker.call(partial(done.append, "call")).result()
    assert done == ["call"]
    assert [type(error) for error in errors] == [ValueError]


def test_a_frame_runs_on_the_callers_thread_only_while_there_is_time_to_spare(worker, errors, monkeypatch):
    now, threads = [0.0], []
    monkeypatch.setattr("featmatch_ros.ros.matcher.worker.time", SimpleNamespace(monotonic=lambda: now[0]))

    def work():
        now[0] += 2
        threads.append(threading.get_ident())

    assert not worker.run_here(published(work))  # the first may take seconds
    with held(worker):
        worker.post("a", published(work), 1)
    assert not worker.run_here(published(work))
    now[0] += 1
    with held(worker):
        assert not worker.run_here(published(work))
    assert worker.run_here(published(work))
    assert not worker.run_here(published(work))
    assert [each == threading.get_ident() for each in threads] == [False, True]

    now[0] += 1
    assert worker.run_here(published(partial(int, "x")))
    assert [type(error) for error in errors] == [ValueError]
    assert not worker.run_here(published(work))


def test_in_a_replay_the_cameras_go_by_their_stamps_and_wait_for_each_other(errors):
    """Stamps are tenths of a second, and the recording starts again after 9."""

    def post(camera, stamp):
        turn = stamp * 10**8, "ab".index(camera)
        worker.post(camera, published(partial(done.append, f"{camera}{stamp}")), 9, turn)

    done = []
    worker = Worker(errors.append, in_order=2)
    with held(worker):
        for stamp in (7, 8, 9, 1):
            post("b", stamp)
        for stamp in (6, 7, 9, 1):
            post("a", stamp)
    assert done == ["a6", "a7", "b7", "b8", "a9", "b9", "a1", "b1"]

    waits = threading.Event()
    real = worker._awaited[1].wait
    worker._awaited[1].wait = lambda has_come, _: (waits.set(), real(has_come, 60))
    post("b", 2)
    assert waits.wait(60)
    post("a", 2)
    assert worker.idle.wait(60)
    worker.close()
    assert done[-2:] == ["a2", "b2"]
