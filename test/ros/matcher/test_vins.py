"""The clouds and restarts that the node sends to VINS."""

import numpy as np
import pytest
from sensor_msgs.msg import Image, PointCloud
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from featmatch_ros import msg
from support.calibrations import KITTI
from support.nodes import FAST
from support.rigs import image, shot
from tools.probe import header


@pytest.mark.parametrize(
    ("flavour", "restart"), [("mono", "/feature_tracker/restart"), ("fusion", "/vins_restart")]
)
def test_a_cloud_has_the_estimators_layout(probe, flavour, restart):
    (probe.folder / "calib.txt").write_text(KITTI)
    probe.activate(
        **FAST, vins=flavour, stereo=True, lossless=True, calibration=str(probe.folder / "calib.txt")
    )
    clouds, restarts = probe.listen(PointCloud, "/feature_tracker/feature"), probe.listen(Bool, restart)
    probe.listen(msg.Tracks, "tracks")
    for n in range(2):
        probe.send(shot(n, side=1)[0], 10 + n, "right/image")
        tracks = probe.ask(image(n), 10 + n, answer="tracks")
    (cloud,) = probe.until(lambda: clouds)
    columns = [np.array(channel.values) for channel in cloud.channels]
    rays = np.array([(p.x, p.y, p.z) for p in cloud.points])
    if flavour == "fusion":
        camera, (*columns, a, b, c) = columns.pop(1), columns
        assert not np.any([a, b, c])
        assert camera.tolist() == [0] * 150 + [1] * (len(camera) - 150)
        assert len(camera) > 250
        assert set(columns[0][150:]) <= set(columns[0][:150])
    ids, u, v, vx, vy = columns
    assert cloud.header == tracks.header
    assert np.allclose(rays, np.column_stack([(u - 160) / 200, (v - 120) / 200, np.ones(len(u))]), atol=1e-5)
    rows = np.flatnonzero(tracks.has_depth)[:150] if flavour == "fusion" else np.arange(150)
    for column, field in (
        (ids, tracks.id),
        (u, tracks.x),
        (vx, tracks.undistorted_vx),
        (vy, tracks.undistorted_vy),
    ):
        assert column[:150].tolist() == np.array(field)[rows].tolist()
    assert min(np.array(tracks.age)[rows]) == 1
    probe.call(Trigger, "matcher/reset")
    probe.until(lambda: len(restarts) == 2)  # the first came with the first frame
    assert all(restart.data for restart in restarts)


def test_the_rate_and_a_restart_after_a_pause_and_after_a_new_configure(probe):
    (probe.folder / "calib.txt").write_text(KITTI)
    probe.activate(
        **FAST, vins="fusion", vins_rate=5.0, lossless=True, calibration=str(probe.folder / "calib.txt")
    )
    clouds = probe.listen(PointCloud, "/feature_tracker/feature")
    restarts = probe.listen(Bool, "/vins_restart")
    for n, stamp in enumerate([10.0, 10.1, 10.2, 10.3, 10.4, 12.0, 12.1]):
        probe.ask(image(n % 2), stamp)
    probe.until(lambda: len(clouds) >= 3 and len(restarts) >= 2)
    assert [cloud.header.stamp for cloud in clouds] == [header(stamp).stamp for stamp in (10.1, 10.3, 12.1)]
    assert len(restarts) == 2

    assert probe.change("deactivate")
    probe.until(lambda: len(restarts) == 3)
    assert all(probe.change(transition) for transition in ("cleanup", "configure", "activate"))
    probe.until(probe.publisher(Image, "image").get_subscription_count)

    def restarted():
        probe.ask(image(0))
        return len(restarts) > 3

    probe.until(restarted)
