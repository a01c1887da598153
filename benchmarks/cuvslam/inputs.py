"""Our rigs and frames, in cuVSLAM's terms."""

from collections.abc import Sequence

import numpy as np

from benchmarks.cuvslam import peer
from featmatch_ros import Camera, Frame
from featmatch_ros.geometry.se3 import inverse, quaternion, rotation_of
from featmatch_ros.sensors.clock import SECOND


def _flat(transform: np.ndarray) -> np.ndarray:
    return np.append(quaternion(transform[:3, :3]), transform[:3, 3])


def transform_of(pose: np.ndarray) -> np.ndarray:
    """cuVSLAM's pose [7] as a matrix [4, 4]."""
    transform = np.eye(4)
    transform[:3, :3] = rotation_of(*pose[:4].tolist())
    transform[:3, 3] = pose[4:]
    return transform


def _lens(camera: Camera) -> tuple[int, Sequence[float]]:
    if not any(camera.distortion):
        return peer.PINHOLE, ()
    if camera.model == "plumb_bob":
        k1, k2, p1, p2, k3 = camera.distortion
        return peer.BROWN, (k1, k2, k3, p1, p2)
    return {"equidistant": peer.FISHEYE, "rational_polynomial": peer.POLYNOMIAL}[
        camera.model
    ], camera.distortion


def _samples(frames: Sequence[Frame]) -> np.ndarray:
    return np.array([(s.stamp_ns, s.accel, s.gyro) for frame in frames for s in frame.imu], peer.SAMPLE)


def peer_rig(left: Camera, right: Camera, frames: Sequence[Frame]) -> peer.PeerRig:
    """The rig's frame is the left camera's. `frames` give the images' size and the IMU's rate."""
    left_from_right = inverse(left.pose) @ right.pose
    cameras = np.zeros(2, peer.CAMERA)
    for index, (camera, pose) in enumerate([(left, np.eye(4)), (right, left_from_right)]):
        lens, distortion = _lens(camera)
        pinhole = (
            np.asarray(frames[0].images[index]).shape[::-1],
            (camera.cx, camera.cy),
            (camera.fx, camera.fy),
        )
        cameras[index] = *pinhole, _flat(pose), lens, len(distortion), (*distortion, *[0] * 8)[:8]
    imus = []
    if imu := left.imu:
        rate = SECOND / np.diff(_samples(frames)["stamp_ns"]).mean()
        noise = imu.gyro_noise, imu.gyro_walk, imu.accel_noise, imu.accel_walk
        imus.append((_flat(imu.camera_from_imu), noise, rate))
    is_rectified = not cameras["lens"].any() and np.allclose(left_from_right[:3, :3], np.eye(3))
    return peer.PeerRig(cameras, np.array(imus, peer.IMU), bool(is_rectified))


def peer_frames(frames: Sequence[Frame]) -> list[peer.PeerFrame]:
    """The IMU's samples are dealt out anew, since cuVSLAM refuses one that is later than the next frame."""
    samples = _samples(frames)
    stamps = [frame.stamp_ns or 0 for frame in frames]
    shares = np.split(samples, np.searchsorted(samples["stamp_ns"], stamps, "right"))
    return [
        peer.PeerFrame(stamp, [np.ascontiguousarray(image) for image in frame.images], share)
        for stamp, frame, share in zip(stamps, frames, shares, strict=False)
    ]
