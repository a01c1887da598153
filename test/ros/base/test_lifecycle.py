import os
import signal
import sys
from pathlib import Path

import pytest
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import DescribeParameters
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from support.nodes import FAST
from support.rigs import image

FAULTY = [sys.executable, str(Path(__file__).parents[2] / "support/faulty_node.py")]


def test_every_transition_and_a_wrong_one_at_each_state(probe, backend):
    probe.start(**FAST | {"backend": backend})
    for wrong, right, state in (
        ("activate", "configure", "inactive"),
        ("configure", "activate", "active"),
        ("cleanup", "deactivate", "inactive"),
        ("deactivate", "cleanup", "unconfigured"),
        ("cleanup", "configure", "inactive"),
        ("configure", "activate", "active"),
        ("activate", "active_shutdown", "finalized"),
    ):
        assert not probe.change(wrong)
        assert probe.change(right)
        assert probe.state() == state
        probe.until(lambda state=state: probe.node.count_subscribers("image") == (state == "active"))
        if state == "active":
            assert [probe.ask(image(n)).has_reference for n in range(2)] == [False, True]
    assert probe.stop(probe.process) == 0


def test_a_failed_configure_logs_its_cause_and_can_be_mended(probe):
    probe.start(**FAST, mask="/no/such/mask.png", max_keypoints=99999, match_treshold=0.5, match_threshold=0)
    for cause, name, value in (
        ("between 0 and 4096, not 99999", "max_keypoints", 200),
        ("/no/such/mask.png", "mask", ""),
    ):
        assert not probe.change("configure")
        assert cause in probe.log
        assert probe.state() == "unconfigured"
        assert not probe.set(name, value)
    assert probe.change("configure")
    assert probe.change("activate")
    assert "unknown parameter 'match_treshold'; the nearest is 'match_threshold'" in probe.log
    probe.ask(image(0))
    assert 100 < len(probe.ask(image(1)).score) <= 200
    assert (probe.node.count_subscribers("image"), probe.node.count_publishers("matches")) == (1, 1)
    assert "Traceback" not in probe.log


def test_parameters_are_described_checked_and_live_where_they_can_be(probe):
    probe.activate(**FAST)
    (described,) = probe.call(
        DescribeParameters, "matcher/describe_parameters", names=["match_threshold"]
    ).descriptors
    assert described.description
    assert described.floating_point_range[0].to_value == 1
    assert "1.0" in probe.set("match_threshold", 2.0)
    assert "type float" in probe.set("match_threshold", "high")
    assert "unconfigured" in probe.set("max_keypoints", 100)
    assert "nearest is 'max_tracks'" in probe.set("maxtracks", 100)
    probe.ask(image(0))
    assert min(probe.ask(image(5)).score) < 0.9
    assert not probe.set("match_threshold", 0.9)
    assert min(probe.ask(image(0)).score) > 0.9


def test_after_a_fault_it_is_unconfigured_and_can_start_again(probe, backend):
    probe.activate(FAULTY, **FAST | {"backend": backend})
    probe.ask(image(0))
    probe.process.send_signal(signal.SIGUSR1)
    probe.until(lambda: "the fault is set" in probe.log)
    probe.send(image(1)[:200])
    probe.until(lambda: probe.state() == "unconfigured")
    assert ("ONNX Runtime failed" if backend == "cpu" else "CUDA_ERROR_OUT_OF_MEMORY") in probe.log
    probe.until(lambda: not probe.node.count_publishers("matches"))
    assert probe.change("configure")
    assert probe.change("activate")
    probe.until(probe.publisher(Image, "image").get_subscription_count)
    probe.ask(image(0))
    assert len(probe.ask(image(1)).score) > 100


@pytest.mark.gpu
def test_a_lost_cuda_context_ends_the_process_with_an_error(probe):
    probe.activate(FAULTY, **FAST | {"backend": "tensorrt"})
    probe.ask(image(0))
    probe.process.send_signal(signal.SIGUSR2)
    probe.until(lambda: "the fault is set" in probe.log)
    probe.send(image(1))
    assert probe.process.wait(60) == 1
    assert "the CUDA context is lost" in probe.log


def test_get_state_and_the_odometry_answer_while_the_networks_load(probe):
    os.mkfifo(probe.folder / "mask.png")  # loading waits for it, as it would for engines that are being built
    probe.start(node="front_end", **FAST, autostart=True, mask=str(probe.folder / "mask.png"))
    assert probe.state() == "configuring"
    probe.until(lambda: probe.state("odometry") == "active")
    assert probe.call(Trigger, "odometry/reset").success
    assert "unknown parameter" not in probe.log


@pytest.mark.parametrize("moment", ["importing", "configuring", "busy"])
def test_ctrl_c_ends_it_cleanly(probe, moment):
    if moment == "busy":
        probe.activate(**FAST, lossless=True)
        probe.publisher(Image, "image")
        for _ in range(100):
            probe.send(image(0))
    elif moment == "configuring":
        probe.start(**FAST)
        client = probe.node.create_client(ChangeState, "matcher/change_state")
        probe.until(client.service_is_ready)
        probe.settle()
        client.call_async(ChangeState.Request(transition=Transition(label="configure")))
        probe.until(lambda: "model builtin" in probe.log)
    else:
        probe.start(**FAST)
        probe.until(lambda: "numpy" in Path(f"/proc/{probe.process.pid}/maps").read_text())
    assert probe.stop(probe.process) == 0
    assert "Traceback" not in probe.log
