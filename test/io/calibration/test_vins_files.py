import numpy as np
import pytest
import yaml

from featmatch_ros import InputError, read_calibration
from support.calibrations import LEFT, LEFT_FROM_IMU, RIGHT, WIDE, assert_rig, opencv_matrix

IMU_FROM_LEFT = np.linalg.inv(LEFT_FROM_IMU)
IMU_LINES = "td: -0.02\ngyr_n: 0.01\nacc_n: 0.1\ngyr_w: 2.0e-5\nacc_w: 0.001\n"
IMU = -0.02, 0.01, 0.1, 2e-5, 0.001
FUSION = f"""%YAML:1.0
imu: 1
num_of_cam: 2
cam0_calib: "left.yaml"
cam1_calib: "right.yaml"
estimate_extrinsic: 1
body_T_cam0: {opencv_matrix(IMU_FROM_LEFT)}
body_T_cam1: {opencv_matrix(IMU_FROM_LEFT @ RIGHT.pose)}
{IMU_LINES}"""


def named(keys, values):
    return dict(zip(keys.split(), values, strict=False))


def camodocal(kind, **sections):
    entries = {f"{name}_parameters": section for name, section in sections.items()}
    return "%YAML:1.0\n---\n" + yaml.safe_dump(
        {"model_type": kind, "image_width": 320, "image_height": 240} | entries
    )


def pinhole(camera):
    projection = named("fx fy cx cy", (camera.fx, camera.fy, camera.cx, camera.cy))
    return camodocal("PINHOLE", projection=projection, distortion=named("k1 k2 p1 p2", camera.distortion))


@pytest.fixture
def read_fusion(write):
    write("config/left.yaml", pinhole(LEFT))
    write("config/right.yaml", pinhole(RIGHT))
    return lambda text: read_calibration(write("config/rig.yaml", text))


def test_vins_fusion(read_fusion):
    assert len(read_fusion(FUSION)) == 2
    assert_rig(read_fusion(FUSION), IMU)
    assert read_fusion(FUSION.replace("num_of_cam: 2", "num_of_cam: 1")) == [LEFT]


@pytest.mark.parametrize("change", [("imu: 1", "imu: 0"), ("extrinsic: 1", "extrinsic: 2")])
def test_a_mounting_that_vins_would_not_use_is_left_out(read_fusion, change):
    assert_rig(read_fusion(FUSION.replace(*change)))


def test_a_missing_camera_file_is_named(read_fusion):
    with pytest.raises(InputError, match=r"cam1_calib is .*absent\.yaml"):
        read_fusion(FUSION.replace("right.yaml", "absent.yaml"))


def test_vins_mono(read):
    rotation, translation = opencv_matrix(IMU_FROM_LEFT[:3, :3]), opencv_matrix(IMU_FROM_LEFT[:3, 3:])
    mounting = f"extrinsicRotation: {rotation}\nextrinsicTranslation: {translation}\n"
    assert_rig(read(pinhole(LEFT) + mounting + IMU_LINES), IMU)


def test_camodocals_other_models(read):
    mei = camodocal(
        "MEI",
        mirror={"xi": 1.7},
        distortion=named("k1 k2 p1 p2", (-0.05, 0.19, -0.002, 0.001)),
        projection=named("gamma1 gamma2 u0 v0", (500, 501, 161, 118)),
    )
    assert read(mei) == [WIDE["unified"]]
    projection = named("k2 k3 k4 k5 mu mv u0 v0", (0.02, 0.003, -0.001, 0, 180, 181, 161, 118))
    assert read(camodocal("KANNALA_BRANDT", projection=projection)) == [WIDE["equidistant"]]
    lens = named("k1 k2 k3 k4 k5 k6 p1 p2", range(1, 9))
    full = camodocal("PINHOLE_FULL", projection=named("fx fy cx cy", (200, 200, 160, 120)), distortion=lens)
    assert read(full)[0].distortion == (1, 2, 7, 8, 3, 4, 5, 6)
    with pytest.raises(InputError, match="'SCARAMUZZA' is not one of"):
        read(camodocal("scaramuzza"))
