"""Refuses calibrations whose numbers are almost surely mislabelled, and which would give wrong poses.

Each refusal could hit an unusual rig, so a file with `CHECKED_LINE` is taken as it is.
"""

import logging
import math
from dataclasses import replace

import numpy as np

from featmatch_ros.errors import InputError
from featmatch_ros.geometry.camera import MIN_BASELINE, Camera

log = logging.getLogger(__name__)

CHECKED_LINE = "# featmatch: checked"
IF_RIGHT = f"If it is right as it is, give it as a file with the line '{CHECKED_LINE}'"

USUAL_BASELINES = 0.003, 2.0  # metres, from an endoscope's to a lorry's
MAX_LEVER = 5.0  # metres from a camera to its IMU
MIN_FOCAL_LENGTH = 0.05  # of the image's width: a pinhole that sees 169 degrees
# Shares of the image's side between the principal point and the centre. Lenses stay within about 0.05.
OTHER_SIZE = 0.12  # on both axes; a calibration at three quarters of the resolution is off by 0.125
CROPPED = 0.2
MAX_TANGENTIAL = 0.01  # p1 and p2 come from a lens that sits askew, and are about 0.001
MIN_BARREL = -0.15  # the k1 of a wide lens that is not corrected is about -0.3
WIDE = 1.3  # the normalised radius of the image's corner: 105 degrees across
MIN_FISHEYE_K1 = -0.08  # twice an equisolid lens's, which is the lowest of the usual projections
NARROW = 0.9  # that radius, below which a fit of k3 and k4 is ill-conditioned, and gives large ones
MAX_RECTIFIED_BEND = 0.02  # of the radius, at the image's edge. Calibrating rectified images finds less


def is_placeholder(focal_length: float, width: float) -> bool:
    """Whether a focal length is no number of pixels: 0, the identity's 1, or millimetres."""
    return focal_length <= max(1, MIN_FOCAL_LENGTH * width)


def is_for_another_size(cx: float, cy: float, width: float, height: float) -> bool:
    """Whether a principal point is the centre of a larger, a smaller or a turned image.

    A crop mostly moves it along one axis only.
    """
    if min(width, height) <= 0:
        return False
    across, down = (cx + 0.5) / width - 0.5, (cy + 0.5) / height - 0.5
    is_turned = max(abs(cx / height - 0.5), abs(cy / width - 0.5)) < OTHER_SIZE / 2
    return min(abs(across), abs(down)) > OTHER_SIZE and (across * down > 0 or is_turned)


def _corner_radius(camera: Camera) -> float:
    return math.hypot(camera.cx / camera.fx, camera.cy / camera.fy)


def may_be_fisheye(camera: Camera, is_named: bool) -> bool:
    """Whether a `plumb_bob` of four coefficients may hold a fisheye's k1 to k4.

    Read as a pinhole's, those say that the lens sits askew, or that it is very wide and yet has no barrel.
    If the file names the model, it takes both to doubt it. If not, a fisheye's reading must be ruled out.
    """
    if camera.model != "plumb_bob" or camera.distortion[4] or not any(camera.distortion):
        return False
    k1, _, p1, p2, _ = camera.distortion
    is_askew = max(abs(p1), abs(p2)) > MAX_TANGENTIAL
    is_too_straight = _corner_radius(camera) > WIDE and k1 > MIN_BARREL
    if is_named:
        return is_askew and is_too_straight
    return is_askew or is_too_straight or (_corner_radius(camera) > NARROW and k1 > MIN_FISHEYE_K1)


def check_intrinsics(camera: Camera, width: int, height: int) -> None:
    """Refuse a camera matrix that cannot be that of images of this size, where 0 by 0 is any."""
    if camera.labels.is_checked or camera.labels.is_cropped:
        return
    if is_placeholder(camera.fx, width):
        raise InputError(f"the camera is not calibrated: its focal length of {camera.fx:g} is not in pixels")
    point = f"the principal point ({camera.cx:.1f}, {camera.cy:.1f}) is far from the centre of a"
    if is_for_another_size(camera.cx, camera.cy, width, height):
        raise InputError(
            f"{point} {width}x{height} image: the calibration is for another resolution, of about "
            f"{2 * camera.cx + 1:.0f}x{2 * camera.cy + 1:.0f}. Scale fx, fy, cx and cy with a resized image, "
            f"and shift cx and cy with a cropped one. {IF_RIGHT}"
        )
    if min(width, height) > 0 and max(abs(camera.cx / width - 0.5), abs(camera.cy / height - 0.5)) > CROPPED:
        log.warning("%s %dx%d image, which is taken to be cropped", point, width, height)


def check_lens(camera: Camera) -> None:
    """Refuse intrinsics that do not fit the camera's own size, and coefficients that do not fit its model."""
    check_intrinsics(camera, camera.width, camera.height)
    if not camera.labels.is_checked and may_be_fisheye(camera, camera.labels.names_model):
        raise InputError(
            f"the four distortion coefficients {list(camera.distortion[:4])} may be a fisheye's "
            "(Kannala-Brandt), and not a pinhole's k1, k2, p1 and p2. For a fisheye, give a "
            "calibration with 'distortion_model: equidistant'. "
            + (IF_RIGHT if camera.labels.names_model else "For a pinhole, name the model plumb_bob")
        )
    if not camera.labels.names_model and any(camera.distortion):
        log.info("four distortion coefficients of no named model fit only a pinhole's k1, k2, p1 and p2")


def check_rectified(camera: Camera) -> None:
    """Refuse a raw lens for rectified images. It does not say which camera matrix they were given."""
    edge = np.array([[camera.cx / camera.focal_length, 0.0]])
    bend = np.abs(camera.project(edge)[0, 0] - 2 * camera.cx)
    if bend > MAX_RECTIFIED_BEND * abs(camera.cx) + 1e-6 and not camera.labels.is_checked:
        raise InputError(
            f"the images are rectified, by their name or as stated, but it has only a raw lens, which bends "
            f"their edge by {bend:.0f} pixels. Use the raw images, or the rectified camera's calibration. If "
            "they are not rectified, give --no-rectified, or set image_geometry to raw"
        )


def with_plausible_imu(camera: Camera) -> Camera:
    """The camera, without an IMU whose distance cannot be in metres."""
    lever = math.hypot(*camera.imu.camera_from_imu[:3, 3]) if camera.imu else 0
    if lever <= MAX_LEVER or camera.labels.is_checked:
        return camera
    log.warning("cannot use an IMU that is %.4g m from the camera: that must be metres. %s", lever, IF_RIGHT)
    return replace(camera, imu=None)


def baseline_problem(left: Camera, right: Camera) -> str:
    """Why no stereo rig has this baseline, or "". None at all is for `left_from_right` to refuse."""
    baseline = math.dist(right.pose[:3, 3], left.pose[:3, 3])
    shortest, longest = USUAL_BASELINES
    if left.labels.is_checked or right.labels.is_checked:
        return ""
    if baseline > longest:
        return (
            f"the stereo baseline is {baseline:.4g} m. If that is millimetres, centimetres or chessboard "
            f"squares, convert the calibration's translation, or P[3], to metres. {IF_RIGHT}"
        )
    if MIN_BASELINE <= baseline < shortest:
        return (
            f"the stereo baseline is only {baseline:.2g} m. It must be in metres, and P[3] is -fx times it. "
            f"{IF_RIGHT}"
        )
    return ""
