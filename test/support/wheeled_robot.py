"""A robot with wheels and two depth cameras in a rendered hall, in front of wheeled_robot.launch.py."""

from itertools import pairwise

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.time import Time
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage
from tf2_ros import Buffer

from featmatch_ros import msg
from featmatch_ros.demo import scene
from featmatch_ros.geometry.se3 import distance_of, exp, inverse, log, rigid
from featmatch_ros.io.calibration.tf_links import BODY_FROM_OPTICAL
from featmatch_ros.ros.messages import image_message, transform_of
from support.nodes import FAST, stamped
from support.robot import pose_of, wheel_message
from tools.probe import header

CAMERA, _ = scene.stereo_rig(320, 240)
MOUNTINGS = {
    "front": rigid(np.array([0, 0.1, 0]), np.array([0.3, 0, 0.9])) @ BODY_FROM_OPTICAL,
    "rear": rigid(np.array([0, 0, np.pi]), np.array([-0.3, 0.1, 0.8])) @ BODY_FROM_OPTICAL,
}
FOOTPRINT_FROM_BASE = rigid(np.zeros(3), np.array([0, 0, 0.1]))
HALL_FROM_LEVEL = inverse(BODY_FROM_OPTICAL) @ rigid(np.zeros(3), np.array([0, 0, -0.9]))  # base_link's plane
PERIOD = 0.25  # seconds
WHEEL_GAIN = 1.02


class WheeledRobot:
    """It lives in a namespace, with its own TF topics, as under Nav2."""

    def __init__(self, probe, hall, cameras=tuple(MOUNTINGS), **arguments):
        self.probe, self._hall = probe, hall
        self.cameras = list(cameras)  # in the order in which they expose
        self.has_depth = True
        self._wheels = np.eye(4)
        probe.launch(
            "wheeled_robot.launch.py",
            cameras=",".join(cameras),
            image="drivers/{camera}/image_raw",
            depth="drivers/{camera}/aligned_depth",
            wheel_odom="base_controller/odom",
            tf_topic="tf",
            tf_static_topic="tf_static",
            **FAST | {"lossless": True} | arguments,
        )
        joints = [stamped("base_link", f"{name}_optical", pose) for name, pose in MOUNTINGS.items()]
        joints.append(stamped("base_footprint", "base_link", FOOTPRINT_FROM_BASE))
        latched = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        probe.publisher(TFMessage, "tf_static", latched).publish(TFMessage(transforms=joints))
        self.tf = Buffer()
        self.poses = probe.listen(Odometry, "odom")
        self.map_poses = probe.listen(PoseWithCovarianceStamped, "map_pose")
        self.statuses = probe.listen(msg.OdometryStatus, "odom/status")
        self.broadcasts = probe.listen(TFMessage, "tf")
        self._statics = probe.listen(TFMessage, "tf_static", latched)
        for name in cameras:
            probe.listen(msg.Tracks, f"{name}/tracks")
        self.connect()

    def connect(self):
        """After each activation."""
        probe = self.probe
        inputs = [probe.publisher(Odometry, "base_controller/odom")]
        for name in self.cameras:
            inputs += [
                probe.publisher(Image, f"drivers/{name}/{kind}") for kind in ("image_raw", "aligned_depth")
            ]
        probe.until(lambda: all(each.get_subscription_count() for each in inputs))
        probe.settle()
        for name in self.cameras:
            probe.send_calibration(CAMERA, sides=[f"drivers/{name}/"])
        self.truth = []  # base_link at each frame, in its own frame at the hall's origin
        for received in (self.poses, self.map_poses, self.statuses, self.broadcasts):
            received.clear()

    def drive_to(self, pose, covered=()):
        """One frame of each camera."""
        probe = self.probe
        probe.clock += PERIOD
        if self.truth:
            self._wheels = self._wheels @ exp(WHEEL_GAIN * log(inverse(self.truth[-1]) @ pose))
        self.truth.append(pose)
        wheels = wheel_message(probe.clock, self._wheels, "base_footprint")
        probe.publisher(Odometry, "base_controller/odom").publish(wheels)
        for name in self.cameras:
            image, depth = self._hall.render(CAMERA, HALL_FROM_LEVEL @ pose @ MOUNTINGS[name])
            stamp = header(probe.clock, f"{name}_optical")
            if self.has_depth:
                probe.publisher(Image, f"drivers/{name}/aligned_depth").publish(image_message(stamp, depth))
            image *= np.uint8(name not in covered)
            probe.publisher(Image, f"drivers/{name}/image_raw").publish(image_message(stamp, image))
            done = probe.received[f"{name}/tracks"]
            probe.until(lambda done=done, stamp=stamp: done and done[-1].header == stamp)

    def finish(self):
        """Wait for the last frame's poses."""
        stamp = header(self.probe.clock).stamp
        self.probe.until(
            lambda: all(each and each[-1].header.stamp == stamp for each in (self.poses, self.map_poses))
        )

    def restart(self, **parameters):
        """A new run of both nodes, with other parameters for the matcher."""
        probe = self.probe
        for node in ("matcher", "odometry"):
            assert all(probe.change(step, node) for step in ("deactivate", "cleanup"))
        assert not any(probe.set(name, value) for name, value in parameters.items())
        for node in ("matcher", "odometry"):
            probe.bring_up(node)
        self.connect()

    def step_errors(self):
        """For each step of `odom`: its error in metres, and the sigma that its twist gives for that."""
        found = [pose_of(each.pose.pose) for each in self.poses]
        steps = ([inverse(a) @ b for a, b in pairwise(poses)] for poses in (self.truth, found))
        errors = [distance_of(inverse(true) @ step) for true, step in zip(*steps, strict=True)]
        variances = [each.twist.covariance.reshape(6, 6)[:3, :3].trace() for each in self.poses[1:]]
        return np.array(errors), PERIOD * np.sqrt(variances)

    def look_up(self, target, source):
        """The newest transform [4, 4], by tf2 itself, from all that has been broadcast."""
        self.probe.settle()
        self.tf.clear()
        for add, messages in (
            (self.tf.set_transform, self.broadcasts),
            (self.tf.set_transform_static, self._statics),
        ):
            for transform in (each for message in messages for each in message.transforms):
                add(transform, "test")
        if not self.tf.can_transform(target, source, Time()):
            return None
        return transform_of(self.tf.lookup_transform(target, source, Time()).transform)
