"""No frame wakes the threads of BLAS, which would then spin for longer than a frame lasts."""

import os
import subprocess
import sys

import pytest

# It prints how many threads NumPy has started, and then for each view whether they have slept through it.
SLEEPING_THREADS = """
import os, time
from pathlib import Path
import numpy as np
threads = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
import cv2
from featmatch_ros import FrontEnd
from featmatch_ros.demo import scene
from featmatch_ros.tracking.tracks import StereoFault, ViewFault
options = dict(model="builtin", backend="cpu", preset="fast", max_tracks=1000)

def switches_once_asleep():
    tasks = [Path("/proc/self/task", thread) for thread in threads]
    while any((task / "stat").read_text().split()[2] != "S" for task in tasks):
        time.sleep(0.01)
    return [(task / "status").read_text().partition("voluntary_ctxt")[2] for task in tasks]

def watched(name, front_end, frames):
    before = switches_once_asleep()
    results = [front_end.update(images, n / 10) for n, images in enumerate(frames)]
    print(name, "slept" if switches_once_asleep() == before else "woke")
    return results[-1].tracks[0]

print(len(threads))
rig = scene.stereo_rig(320, 240)
front_end = FrontEnd(rig, max_places=9, **options)
for stamp in np.arange(100) / 200:
    front_end.add_imu(stamp, *scene.imu_reading(scene.walk, stamp, np.eye(4)))
frames = [[scene.render(camera, scene.walk(n / 10))[0] for camera in rig] for n in range(4)]
assert watched("room", front_end, frames).imu is not None

random = np.random.default_rng(0)
def exposed(view):
    return (view + random.normal(0, 1.5, view.shape)).clip(0, 255).astype(np.uint8)

tiles = 128 + cv2.GaussianBlur(np.tile(random.uniform(-380, 380, (24, 24)), (20, 30)), (0, 0), 1.5)
frames = [[exposed(tiles[:, x : x + 640]) for x in (shift, shift + 9)] for shift in (0, 3)]
tracks = watched("tiles", FrontEnd(scene.stereo_rig(640, 480), **options), frames)
assert tracks.stereo_fault is StereoFault.REPEATING

dots = 100 + cv2.GaussianBlur(1400.0 * (random.random((1080, 1920)) < 0.002), (0, 0), 1.5)
tracks = watched("dots", FrontEnd(odometry=False, **options), [[exposed(dots)] for _ in range(3)])
assert tracks.view_fault is ViewFault.FIXED
"""


def test_no_frame_wakes_the_threads_of_blas():
    environment = {name: text for name, text in os.environ.items() if not name.endswith("_NUM_THREADS")}
    said = subprocess.check_output([sys.executable, "-c", SLEEPING_THREADS], text=True, env=environment)
    threads, *views = said.splitlines()
    if threads == "0":
        pytest.skip("this BLAS has no threads")
    assert views == ["room slept", "tiles slept", "dots slept"]
