"""Keeps a tracker's calibration in step with camera_info or a file, and says what is missing."""

from sensor_msgs.msg import CameraInfo

from featmatch_ros.errors import InputError
from featmatch_ros.frontend.camera import Camera
from featmatch_ros.frontend.tracker import Tracker
from featmatch_ros.io.calibration import read_rig
from featmatch_ros.io.calibration.camera_info import from_camera_info, is_rectified_topic
from featmatch_ros.ros.matcher.topics import Topics
from featmatch_ros.ros.node_settings import MatcherSettings

Size = tuple[int, int]


def _content(info: CameraInfo | None) -> tuple[object, ...] | None:
    """All but the header, in a form that can be compared."""
    if info is None:
        return None
    matrices = (bytes(matrix) for matrix in (info.k, info.d, info.r, info.p))
    return info.width, info.height, info.distortion_model, info.binning_x, info.binning_y, info.roi, *matrices


class LiveCalibration:
    """One camera's or stereo pair's calibration. The executor calls `offer`, and the worker `apply`."""

    def __init__(self, camera: str, topics: Topics, settings: MatcherSettings) -> None:
        self._topics = topics.infos
        self._infos: list[CameraInfo | None] = [None] * len(topics.infos)
        stated = {"auto": None, "rectified": True, "raw": False}[settings.image_geometry]
        self._rectified = is_rectified_topic(topics.images[0]) if stated is None else stated
        if settings.right_calibration and not settings.calibration:
            raise InputError("right_calibration is set, but calibration, the left camera's, is not")
        files = [
            path.replace("{camera}", camera)
            for path in (settings.calibration, settings.right_calibration)
            if path
        ]
        self._stored = read_rig(files, True if self._rectified else stated)
        self._applied: object = None  # the sizes and messages from which the tracker was last calibrated
        self._sizes: list[Size | None] = [None] * len(topics.infos)
        self._missing = ""

    def offer(self, side: int, info: CameraInfo) -> None:
        """Keep the newest camera_info of the left (0) or right (1) camera."""
        self._infos[side] = info

    def _camera(self, side: int) -> Camera:
        if side < len(self._stored):
            camera = self._stored[side]
        elif (info := self._infos[side]) is None:
            raise InputError(
                f"nothing has arrived on {self._topics[side]}. Remap it, or set calibration to a file"
            )
        else:
            camera = from_camera_info(info, self._rectified)
        if size := self._sizes[side]:
            camera.require_size(*size)
        return camera

    def apply(self, tracker: Tracker, sizes: list[Size | None]) -> str:
        """`sizes` are this frame's images'. Gives what is missing, if anything is."""
        self._sizes = [new or old for new, old in zip(sizes, self._sizes, strict=False)]
        state = self._sizes, [_content(info) for info in self._infos]
        if state != self._applied:
            self._applied = state
            self._missing = self._calibrate(tracker)
        return self._missing

    def _calibrate(self, tracker: Tracker) -> str:
        try:
            left = self._camera(0)
        except InputError as error:
            tracker.calibrate(None)
            return f"no usable calibration, so tracks are pixels only: {error}"
        has_right_image = len(self._sizes) == 2 and self._sizes[1] is not None
        try:
            tracker.calibrate(left, self._camera(1) if has_right_image else None)
        except InputError as error:
            tracker.calibrate(left)
            return f"no usable stereo calibration, so tracks have no depth: {error}"
        return ""
