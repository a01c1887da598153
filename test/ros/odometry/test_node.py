import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage
from tf2_ros import StaticTransformBroadcaster

from featmatch_ros.frontend.estimation.se3 import quaternion, rigid
from featmatch_ros.ros.messages import transform_message
from featmatch_ros.ros.odometry.node import BODY_FROM_OPTICAL
from support.nodes import FAST, send_calibration
from support.rigs import PINHOLE, image, pose, shot
from tools.probe import header


def test_odometry_is_the_base_frames_and_one_camera_is_refused(probe):
    mount = rigid(np.array([0, 0.3, 1.0]), np.array([0.4, 0.1, 0.8])) @ BODY_FROM_OPTICAL
    base = f"base{probe.namespace[1:]}"
    broadcaster = StaticTransformBroadcaster(probe.node)
    broadcaster.sendTransform(
        TransformStamped(header=header(0, base), child_frame_id="camera", transform=transform_message(mount))
    )
    probe.launch("odometry.launch.py", base_frame=base, lossless="true", **FAST)
    poses, transforms = probe.listen(Odometry, "odom"), probe.listen(TFMessage, "/tf")
    probe.until(lambda: probe.node.count_subscribers("tracks"))
    send_calibration(probe, PINHOLE)
    probe.ask(image(0), 9.9)
    probe.until(lambda: "one camera cannot" in probe.log)
    assert "one camera cannot" in probe.diagnosis("odometry")["message"]
    assert not poses

    probe.publisher(Image, "depth")
    for n in range(6):
        probe.send(shot(n)[1], 10.01 + n / 10, "depth")
        last = probe.ask(image(n), 10 + n / 10, answer="odom")
    true, before = (mount @ np.linalg.inv(pose(0)) @ pose(n) @ np.linalg.inv(mount) for n in (5, 4))
    p, q, v = last.pose.pose.position, last.pose.pose.orientation, last.twist.twist.linear
    assert (last.header.frame_id, last.child_frame_id) == ("odom", base)
    assert (p.x, p.y, p.z) == pytest.approx(true[:3, 3], abs=0.02)
    assert (q.x, q.y, q.z, q.w) == pytest.approx(quaternion(true[:3, :3]), abs=0.005)
    assert (v.x, v.y, v.z) == pytest.approx(10 * (np.linalg.inv(before) @ true)[:3, 3], abs=0.08)
    assert all(
        np.linalg.eigvalsh(part.covariance.reshape(6, 6)).min() > 0 for part in (last.pose, last.twist)
    )
    sent = probe.until(
        lambda: [
            t for m in transforms for t in m.transforms if (t.header, t.child_frame_id) == (last.header, base)
        ]
    )
    assert sent[0].transform.rotation == q
