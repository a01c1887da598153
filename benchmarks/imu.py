"""The matcher node with and without a 400 Hz IMU, in turns: its latency, and the samples that arrive."""

import argparse
import multiprocessing
import time
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event

import numpy as np
from sensor_msgs.msg import Image, Imu

from featmatch_ros import msg
from featmatch_ros.demo import scene
from featmatch_ros.ros.messages import seconds_of
from tools.probe import Probe, header

IMU_RATE = 400
FRAME_RATE = 20
SIZE = 64, 48  # so small that a frame is quick on a CPU too, and a delay shows


def publish_imu(topic: str, is_on: Event, sent: "Synchronized[int]") -> None:
    """In a process of its own, as a driver is. While off it publishes elsewhere, and takes as much CPU."""
    with Probe() as probe:
        heard = probe.publisher(Imu, topic)
        unheard = probe.publisher(Imu, "elsewhere", wait=False)
        message = Imu()
        while True:
            time.sleep(-time.monotonic() % (1 / IMU_RATE))
            message.header = header(time.monotonic())
            if is_on.is_set():
                heard.publish(message)
                sent.value += 1
            else:
                unheard.publish(message)


def latencies_of_round(probe: Probe, images: list[np.ndarray]) -> list[float]:
    """Milliseconds from each image's publication to its matches."""
    latencies = []
    for image in images:
        probe.spin(-time.monotonic() % (1 / FRAME_RATE))
        answer = probe.ask(image, time.monotonic())
        latencies.append(1e3 * (time.monotonic() - seconds_of(answer.header.stamp)))
    return latencies


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="of 20 frames each, for either row")
    args = parser.parse_args()
    images = [scene.render(scene.stereo_rig(*SIZE)[0], scene.walk(n / 20))[0] for n in range(10)]
    processes = multiprocessing.get_context("spawn")
    is_on = processes.Event()
    sent = processes.Value("q", 0)
    latencies: dict[str, list[float]] = {"no IMU": [], f"IMU at {IMU_RATE} Hz": []}
    with Probe() as probe:
        probe.activate(None, model="builtin", preset="fast", max_keypoints=64)
        probe.listen(msg.Matches, "matches")
        probe.publisher(Image, "image")
        driver = processes.Process(
            target=publish_imu, args=(f"{probe.namespace}/imu", is_on, sent), daemon=True
        )
        driver.start()
        probe.until(lambda: probe.node.count_publishers("imu"))
        probe.spin(1)
        for _ in range(args.rounds):
            for found, switch in zip(latencies.values(), (is_on.clear, is_on.set), strict=True):
                switch()
                found += latencies_of_round(probe, images + images[::-1])
        is_on.clear()
        probe.spin(1)
        received = probe.diagnosis()["imu_received"]
        driver.terminate()
    print("| Input | p50 ms | p90 ms |\n|---|---|---|")
    for name, found in latencies.items():
        print("| {} | {:.2f} | {:.2f} |".format(name, *np.percentile(found, (50, 90))))
    print(f"{received} of {sent.value} samples arrived")


if __name__ == "__main__":
    main()
