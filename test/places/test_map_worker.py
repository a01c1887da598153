import pytest

from featmatch_ros.places.worker import Worker, is_frame_due


def test_a_frame_is_due_shortly_before_and_after_its_usual_time():
    two_heads = [0.0, 0.002, 0.05, 0.052, 0.1, 0.102]
    due = [is_frame_due(two_heads, now) for now in (0.104, 0.13, 0.147, 0.153, 0.17)]
    assert due == [False, False, True, True, False]
    assert not is_frame_due([], 0.0)


def test_what_a_live_job_raises_comes_up_at_that_heads_next_frame():
    worker = Worker(live=True)
    worker.start(1, lambda: 1 / 0)
    worker.wait()
    assert worker.is_free(0)
    with pytest.raises(ZeroDivisionError):
        worker.is_free(1)
    assert worker.is_free(1)
    worker.close()
