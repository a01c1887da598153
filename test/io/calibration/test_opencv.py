"""The files are written by OpenCV's own FileStorage."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from featmatch_ros import InputError, read_calibration
from featmatch_ros.io.calibration import read_rig
from support.calibrations import LEFT, RIGHT, WIDE, assert_rig

SIZE = {"image_width": 320, "image_height": 240}
RIGHT_FROM_LEFT = np.linalg.inv(RIGHT.pose)
EXTRINSICS = {"R": RIGHT_FROM_LEFT[:3, :3], "T": RIGHT_FROM_LEFT[:3, 3:]}


@pytest.fixture
def store(tmp_path):
    def write(name, entries):
        storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
        for key, value in entries.items():
            storage.write(key, np.array(value, float, ndmin=2) if np.ndim(value) else value)
        storage.release()
        return tmp_path / name

    return write


def lenses(keys, *cameras):
    values = [value for camera in cameras for value in (camera.matrix, camera.distortion)]
    return dict(zip(keys.split(), values, strict=True))


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
@pytest.mark.parametrize(
    "keys", ["Camera_Matrix Distortion_Coefficients", "cameraMatrix dist_coeffs", "K D", "mtx dist"]
)
def test_one_camera(store, suffix, keys):
    assert read_calibration(store(f"c.{suffix}", SIZE | lenses(keys, LEFT))) == [LEFT]


@pytest.mark.parametrize(
    "keys", ["M1 D1 M2 D2", "K0 D0 K1 D1", "cameraMatrixL distCoeffsL cameraMatrixR distCoeffsR"]
)
def test_a_pair(store, keys):
    left, right = read_calibration(store("c.xml", SIZE | lenses(keys, LEFT, RIGHT) | EXTRINSICS))
    assert_rig([left, right])


def test_the_stereo_samples_two_files_find_each_other(store):
    projection = np.array([[190, 0, 161, 0], [0, 190, 119, 0], [0, 0, 1, 0]])
    shifted = projection - np.outer((19, 0, 0), (0, 0, 0, 1))
    files = [
        store("intrinsics.yml", SIZE | lenses("M1 D1 M2 D2", LEFT, RIGHT)),
        store("extrinsics.yml", EXTRINSICS | {"P1": projection, "P2": shifted}),
    ]
    for given in (files[:1], files[1:], files):
        assert_rig(read_rig(given, None))
        _, right = read_rig(given, True)
        assert (right.fx, right.pose[0, 3]) == pytest.approx((190, 0.1))


def test_a_file_without_a_size_fits_any_image(store):
    assert read_calibration(store("c.yml", lenses("K D", LEFT))) == [replace(LEFT, width=0, height=0)]


@pytest.mark.parametrize(
    "says", [{"fisheye_model": 1}, {"lens_model": "fisheye_opencv"}, {"model": "fisheye"}]
)
def test_a_fisheye_that_says_so(store, says):
    path = store("c.xml", SIZE | says | lenses("camera_matrix dist_coeffs", WIDE["equidistant"]))
    assert read_calibration(path) == [WIDE["equidistant"]]


def test_four_coefficients_of_no_named_model_are_a_pinholes_if_no_fisheye_has_such(store):
    assert read_calibration(store("c.yml", SIZE | {"K": LEFT.matrix, "D": LEFT.distortion[:4]})) == [LEFT]


def test_rectified_images_take_the_new_camera_matrix(store):
    ideal = replace(LEFT, fx=170, distortion=())
    path = store("c.yml", SIZE | lenses("K D", LEFT) | {"new_camera_matrix": ideal.matrix})
    assert (read_calibration(path), read_calibration(path, True)) == ([LEFT], [ideal])


def test_xml_with_entities_is_refused(read):
    with pytest.raises(InputError, match="defines entities"):
        read('<!DOCTYPE a [<!ENTITY b "c"><!ENTITY d "&b;&b;">]><a>&d;</a>')


def test_fourteen_coefficients_omnidir_and_matlabs_matrix(store):
    assert read_calibration(store("a.yml", SIZE | lenses("K D", WIDE["tilted"]))) == [WIDE["tilted"]]
    omni = {"K": WIDE["unified"].matrix, "D": WIDE["unified"].distortion[1:], "xi": 1.7}
    assert read_calibration(store("b.yml", SIZE | omni)) == [WIDE["unified"]]
    assert read_calibration(store("c.yml", SIZE | {"K": LEFT.matrix.T, "D": LEFT.distortion})) == [LEFT]


def test_a_missing_distortion_and_cut_xml_are_refused(store):
    path = store("c.xml", {"K": LEFT.matrix, "coefficients_of_the_lens": LEFT.distortion})
    with pytest.raises(InputError, match="lacks 'distortion_coefficients'"):
        read_calibration(path)
    path.write_text(path.read_text()[:150])
    with pytest.raises(InputError, match=r"not valid XML: .*line \d"):
        read_calibration(path)
