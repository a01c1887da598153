"""A simulated ground robot that feeds the odometry node: ideal stereo tracks, an IMU, wheels and TF."""

from dataclasses import replace

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Imu
from tf2_msgs.msg import TFMessage

from featmatch_ros import Observations, Tracks, msg
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import rigid, rotation_of
from featmatch_ros.io import cdr
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL
from featmatch_ros.ros.messages import pose_message, seconds_of, time_message
from featmatch_ros.ros.node_settings import OdometrySettings
from featmatch_ros.sensors.clock import nanoseconds
from support.nodes import imu_message, send_static, stamped
from tools.probe import header

START = 100.0
RATE = 10
IMU_PER_FRAME = 10
FOCAL_LENGTH = 400
BASELINE = 0.12
FLOW = 40  # pixels a second; it only says that the camera is not at rest
BASE_FROM_BODY = rigid(np.array([0, 0.3, 0.4]), np.array([0.4, 0.1, 0.8]))  # of the camera, which looks down
BASE_FROM_CAMERA = BASE_FROM_BODY @ BODY_FROM_OPTICAL
BASE_FROM_IMU = rigid(np.array([2.0, -0.5, 0.3]), np.array([0.3, 0.1, 0.7]))
WHEELS_FROM_ODOM = rigid(np.array([0, 0, 2.0]), np.array([5, -3, 0]))
BASE_FROM_SIDE = rigid(np.array([0, 0.1, 0.8]), np.array([-0.2, 0.3, 0.5])) @ BODY_FROM_OPTICAL
BASE_FROM_AXLE = rigid(np.array([0, 0, 0.5]), np.array([-0.3, 0.1, -0.1]))
FOOTPRINT_FROM_BASE = rigid(np.zeros(3), np.array([0, 0, 0.2]))
LANDMARKS = np.random.default_rng(0).uniform((4, -4, -3), (9, 9, 1), (400, 3))


def drive(seconds):
    """odom_from_base on a circle of 4 m, at 0.6 m/s."""
    angle = 0.15 * seconds
    return rigid(np.array([0, 0, angle]), np.array([4 * np.sin(angle), 4 - 4 * np.cos(angle), 0]))


def pitched(radians):
    return rigid(np.array([0, radians, 0]), np.zeros(3))


def pose_of(message):
    p, q = message.position, message.orientation
    return rigid(rotation_of(q.x, q.y, q.z, q.w), np.array([p.x, p.y, p.z]))


def error_of(odometry):
    """Metres from the truth."""
    true = drive(seconds_of(odometry.header.stamp) - START)
    return np.linalg.norm(pose_of(odometry.pose.pose)[:3, 3] - true[:3, 3])


def wheel_message(seconds, wheels_from_child, child="base_link"):
    message = Odometry(header=header(seconds, "wheels"), child_frame_id=child)
    message.pose.pose = pose_message(wheels_from_child)
    return message


def ideal_tracks(frame, blind=False, base_from_camera=BASE_FROM_CAMERA, path=drive):
    camera_from_odom = np.linalg.inv(path(frame / RATE) @ base_from_camera)
    points = LANDMARKS @ camera_from_odom[:3, :3].T + camera_from_odom[:3, 3]
    ids = np.flatnonzero((np.abs(points[:, :2]) < 0.7 * points[:, 2:]).all(1) & (not blind))
    points = points[ids]

    def seen_from(x):
        normalised = (points[:, :2] - (x, 0)) / points[:, 2:]
        return Observations(
            FOCAL_LENGTH * normalised + 300, np.full_like(normalised, FLOW), normalised, 0 * normalised
        )

    everywhere = np.ones(len(ids), bool)
    return Tracks(
        **vars(seen_from(0)),
        ids=ids,
        ages=np.full(len(ids), int(frame)),
        has_right=everywhere,
        right=seen_from(BASELINE),
        has_depth=everywhere,
        depths=points[:, 2],
        stamp_ns=nanoseconds(START + frame / RATE),
        is_keyframe=frame == 0,
        reset_count=0,
        focal_length=FOCAL_LENGTH,
        left_from_right=rigid(np.eye(3), np.array([BASELINE, 0, 0])),
        matches=None,
    )


class Robot:
    """One odometry node, which each test configures anew."""

    def __init__(self, probe):
        self.probe = probe
        self._parameters = {}
        probe.start(node="odometry")
        send_static(
            probe,
            ("base_link", "body", BASE_FROM_BODY),
            ("body", "body_optical", BODY_FROM_OPTICAL),
            ("base_link", "side_optical", BASE_FROM_SIDE),
            ("base_link", "imu", BASE_FROM_IMU),
            ("base_link", "axle", BASE_FROM_AXLE),
            ("robot1/base_footprint", "robot1/base_link", FOOTPRINT_FROM_BASE),
            ("robot1/base_link", "robot1/optical", BASE_FROM_CAMERA),
        )
        assert probe.change("configure")
        assert probe.change("activate")
        self.poses = probe.listen(Odometry, "odom")
        self.statuses = probe.listen(msg.OdometryStatus, "odom/status")
        self._tf = probe.listen(TFMessage, "/tf")
        self._inputs = {
            topic: probe.publisher(kind, topic)
            for topic, kind in (
                ("tracks", msg.Tracks),
                ("imu", Imu),
                ("set_pose", PoseWithCovarianceStamped),
                ("wheel_odom", Odometry),
            )
        }

    def restart(self, **parameters):
        probe = self.probe
        assert probe.change("deactivate")
        assert probe.change("cleanup")
        defaults = {name: getattr(OdometrySettings, name) for name in self._parameters}
        defaults["cameras"] = [""]
        for name, value in (defaults | parameters).items():
            assert not probe.set(name, value)
        self._parameters = parameters
        probe.until(lambda: not any(each.get_subscription_count() for each in self._inputs.values()))
        assert probe.change("configure")
        assert probe.change("activate")
        topics = [f"{name}/tracks" for name in parameters.get("cameras", ())] or ["tracks"]
        self._inputs |= {topic: probe.publisher(msg.Tracks, topic, wait=False) for topic in topics}
        topics += ["imu", "set_pose", *["wheel_odom"] * (not parameters.get("guess_frame"))]
        read = [self._inputs[topic] for topic in topics]
        probe.until(lambda: all(each.get_subscription_count() for each in read))
        probe.settle()
        for received in probe.received.values():
            received.clear()

    def transforms(self, parent="odom"):
        return [each for message in self._tf for each in message.transforms if each.header.frame_id == parent]

    def send_imu(self, frame, base_from_imu=BASE_FROM_IMU, clock_offset=0, slope=0.0, frame_id="imu"):
        """The samples since the frame before. The room's y is down, and odom's z up."""
        room_from_odom = np.linalg.inv(BODY_FROM_OPTICAL) @ pitched(slope)
        for seconds in (frame - np.arange(IMU_PER_FRAME)[::-1] / IMU_PER_FRAME) / RATE:
            reading = scene.imu_reading(lambda t: room_from_odom @ drive(t), seconds, base_from_imu)
            self._inputs["imu"].publish(imu_message(START + seconds + clock_offset, *reading, frame_id))

    def send_wheels(self, frame, parent="wheels"):
        """They trail the frame by 20 ms."""
        for seconds in np.array([-0.07, -0.045, -0.02]) + frame / RATE:
            self.send_tf(parent, "base_link", WHEELS_FROM_ODOM @ drive(seconds), seconds)

    def send_tf(self, parent, child, parent_from_child, seconds):
        message = TFMessage(transforms=[stamped(parent, child, parent_from_child, START + seconds)])
        self.probe.publisher(TFMessage, "/tf").publish(message)

    def send(self, tracks, frame_id="body_optical", topic="tracks"):
        header = cdr.Header(tracks.stamp_ns, frame_id)
        self._inputs[topic].publish(cdr.serialised_tracks(header, tracks, (600, 600)))

    def ask(self, frame, frame_id="body_optical", blind=False, shown=None):
        """Send a frame's tracks, or under its stamp those of the frame `shown`, and wait for its status."""
        tracks = ideal_tracks(frame if shown is None else shown, blind)
        return self.answer(replace(tracks, stamp_ns=nanoseconds(START + frame / RATE)), frame_id)

    def answer(self, tracks, frame_id="body_optical"):
        stamp, count = time_message(tracks.stamp_ns), len(self.statuses)
        self.send(tracks, frame_id)
        return self.probe.until(
            lambda: [each for each in self.statuses[count:] if each.header.stamp == stamp]
        )[-1]

    def pose_at(self, status):
        stamp = status.header.stamp
        return self.probe.until(lambda: [each for each in self.poses if each.header.stamp == stamp])[-1]
