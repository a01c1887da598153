"""The `odometry` node: stereo or RGB-D tracks in; nav_msgs/Odometry and a TF out."""

import logging
import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry as OdometryMessage
from rclpy.time import Time
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from tf2_ros import Buffer, TransformException, TransformListener

from featmatch_ros import msg
from featmatch_ros.errors import InputError
from featmatch_ros.frontend.estimation.se3 import adjoint, rigid, rotation_vector
from featmatch_ros.frontend.odometry import Odometry, Pose
from featmatch_ros.frontend.results import Tracks
from featmatch_ros.ros.base.diagnostics import SILENT_SECONDS, status_message
from featmatch_ros.ros.base.lifecycle import ManagedNode, spin
from featmatch_ros.ros.base.logs import Throttle
from featmatch_ros.ros.messages import tracks_of, transform_message, transform_of
from featmatch_ros.ros.node_settings import OdometrySettings

log = logging.getLogger(__name__)

# A body's x is forward, y left and z up; an optical frame's x is right, y down and z forward.
BODY_FROM_OPTICAL = rigid(np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))
UNKNOWN = 1e6 * np.eye(6)


def _why_no_pose(tracks: Tracks) -> str:
    if not tracks.calibrated:
        return "no odometry: the tracks have no calibration. The matcher's log says what is missing"
    if len(tracks) and tracks.left_from_right is None and not tracks.has_depth.any():
        return "no odometry: one camera cannot tell how far it has moved. It needs calibrated stereo or depth"
    return "tracking is lost, so no pose is published. It resumes when the view is clear and has texture"


class OdometryNode(ManagedNode[OdometrySettings]):
    """Everything runs on the executor's thread."""

    def __init__(self) -> None:
        super().__init__("odometry", OdometrySettings)
        self._log = Throttle(log)
        self._frames = Buffer()
        self._listener = TransformListener(self._frames, self)
        self._reset()
        self.create_service(Trigger, "~/reset", self._on_reset)

    def _reset(self) -> None:
        self._odometry = Odometry()
        self._problem = ""
        self._heard_at = time.monotonic()
        self._last: Pose | None = None
        self._counts = {"poses": 0, "lost": 0, "restarts": 0, "inliers": 0}

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._reset()
        response.success, response.message = True, "the next pose is the origin"
        return response

    def load(self) -> None:
        self._reset()
        self._odom = self.advertise(OdometryMessage, "odom", 10)
        self._tf = self.advertise(TFMessage, "/tf", 100)

    def start(self) -> None:
        self._heard_at = time.monotonic()
        self.subscribe(msg.Tracks, "tracks", self._on_tracks, 100)

    def _mount(self, optical: str) -> np.ndarray:
        """The camera in the base frame."""
        base = self.parameters.current.base_frame
        try:
            return transform_of(self._frames.lookup_transform(base, optical, Time()).transform)
        except TransformException:
            text = (
                f"no TF from {base} to '{optical}', so the camera is taken to sit at {base} and look forward"
            )
            self._log.warn("mount", text, interval=np.inf)
            return BODY_FROM_OPTICAL

    def _on_tracks(self, message: msg.Tracks) -> None:
        self._heard_at = time.monotonic()
        try:
            tracks = tracks_of(message)
        except InputError as error:
            self._log.warn("bad", f"dropped a bad tracks message: {error}")
            return
        if pose := self._odometry.update(tracks):
            self._publish(message.header, pose)
            self._counts["inliers"], self._last, self._problem = pose.inliers, pose, ""
            if pose.restarted:
                self._counts["restarts"] += 1
                self._log.warn("restart", "resumed from the last pose; the motion in between is unknown")
        else:
            self._problem = _why_no_pose(tracks)
            self._log.warn(self._problem, self._problem)
        self._counts["poses" if pose else "lost"] += 1

    def _publish(self, image_header: Header, pose: Pose) -> None:
        settings, mount = self.parameters.current, self._mount(image_header.frame_id)
        header, unmount = Header(stamp=image_header.stamp, frame_id=settings.odom_frame), np.linalg.inv(mount)
        base, to_base = mount @ pose.transform @ unmount, adjoint(mount)
        to_odom = np.kron(np.eye(2), base[:3, :3]) @ to_base
        transform = transform_message(base)

        message = OdometryMessage(header=header, child_frame_id=settings.base_frame)
        position, twist = message.pose.pose.position, message.twist.twist
        position.x, position.y, position.z = base[:3, 3].tolist()
        message.pose.pose.orientation = transform.rotation
        message.pose.covariance = (to_odom @ pose.covariance @ to_odom.T).ravel()
        message.twist.covariance = UNKNOWN.ravel()
        if self._last and not pose.restarted and (interval := pose.stamp - self._last.stamp) > 0:
            step = mount @ np.linalg.inv(self._last.transform) @ pose.transform @ unmount
            twist.linear.x, twist.linear.y, twist.linear.z = (step[:3, 3] / interval).tolist()
            twist.angular.x, twist.angular.y, twist.angular.z = (
                rotation_vector(step[:3, :3]) / interval
            ).tolist()
            message.twist.covariance = (2 * to_base @ pose.step_covariance @ to_base.T / interval**2).ravel()
        self._odom.publish(message)
        if settings.publish_tf:
            stamped = TransformStamped(header=header, child_frame_id=settings.base_frame, transform=transform)
            self._tf.publish(TFMessage(transforms=[stamped]))

    def diagnose(self) -> list[DiagnosticStatus]:
        silent = time.monotonic() - self._heard_at > SILENT_SECONDS
        problem = (
            "no tracks arrive. Is the matcher active, and does it get images?" if silent else self._problem
        )
        return [
            status_message(self.get_fully_qualified_name(), "", [problem] if problem else [], self._counts)
        ]


def main() -> int:
    return spin(OdometryNode)
