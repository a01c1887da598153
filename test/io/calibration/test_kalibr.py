import numpy as np
import pytest
import yaml

from featmatch_ros import InputError, read_calibration
from support.calibrations import LEFT_FROM_IMU, RIGHT, WIDE, assert_rig, kalibr

NOISE = """gyroscope_noise_density: 1e-4
accelerometer_noise_density: 2.0e-3
gyroscope_random_walk: 3.0e-5
accelerometer_random_walk: 0.004
"""
NESTED_NOISE = "imu0:\n  " + NOISE.replace("\n", "\n  ")
IMU = 0.007, 1e-4, 2e-3, 3e-5, 4e-3


def chain(key="T_cam_imu", chained=True):
    found = yaml.safe_load(kalibr().replace("1e-05", "1.0e-05"))
    for name, from_imu in (("cam0", LEFT_FROM_IMU), ("cam1", np.linalg.inv(RIGHT.pose) @ LEFT_FROM_IMU)):
        found[name][key] = (from_imu if key == "T_cam_imu" else np.linalg.inv(from_imu)).tolist()
        found[name]["timeshift_cam_imu"] = 0.007
    if not chained:
        del found["cam1"]["T_cn_cnm1"]
    return yaml.safe_dump(found)


@pytest.mark.parametrize("chained", [True, False])
@pytest.mark.parametrize("key", ["T_cam_imu", "T_imu_cam"])
def test_the_rig_and_the_imu_in_either_direction(write, key, chained):
    write("imu.yaml", NOISE)
    assert_rig(read_calibration(write("chain.yaml", chain(key, chained))), IMU)


@pytest.mark.parametrize(
    ("name", "neighbour"),
    [
        ("camchain-imucam-run.yaml", "imu-run.yaml"),
        ("run-camchain-imucam.yaml", "run-imu.yaml"),
        ("kalibr_imucam_chain.yaml", "kalibr_imu_chain.yaml"),
    ],
)
def test_the_noise_comes_from_the_file_beside_it(write, name, neighbour):
    write(neighbour, NESTED_NOISE)
    assert_rig(read_calibration(write(name, chain())), IMU)


def test_openvins_names_both_files(write):
    write("rig/cameras.yaml", "%YAML:1.0\n" + chain("T_imu_cam", False))
    write("noise.yaml", NESTED_NOISE)
    text = '%YAML:1.0\nrelative_config_imu: "noise.yaml"\nrelative_config_imucam: "rig/cameras.yaml"\n'
    assert_rig(read_calibration(write("estimator_config.yaml", text)), IMU)


def test_a_chain_without_an_imu_has_none(read):
    assert_rig(read(kalibr()))


def test_a_bad_mounting_costs_only_the_imu(read, caplog):
    assert_rig(read(kalibr().replace("cam0:", f"cam0:\n  T_cam_imu: {np.zeros((4, 4)).tolist()}")))
    assert "cannot use the IMU's calibration" in caplog.text


def one_camera(kind, intrinsics, model="none", coefficients=()):
    entries = {"camera_model": kind, "intrinsics": list(intrinsics), "resolution": [320, 240]}
    return yaml.safe_dump({"cam0": entries | {"distortion_model": model, "distortion_coeffs": coefficients}})


def test_the_models_that_are_no_pinhole(read):
    omni = one_camera("omni", (1.7, 500, 501, 161, 118), "radtan", (-0.05, 0.19, -0.002, 0.001))
    assert read(omni) == [WIDE["unified"]]
    assert read(one_camera("omni", (1.7, 500, 501, 161, 118)))[0].distortion == (1.7, 0, 0, 0, 0)
    assert read(one_camera("eucm", (0.63, 1.04, 180, 181, 161, 118))) == [WIDE["extended_unified"]]
    assert read(one_camera("ds", (-0.17, 0.59, 150, 151, 161, 118))) == [WIDE["double_sphere"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (one_camera("pinhole", (200, 200, 160, 120), "fov", [0.9]), "'fov' is not one of"),
        (
            one_camera("omni", (1, 200, 200, 160, 120), "equidistant", [0.1] * 4),
            "cannot have .* 'equidistant'",
        ),
        (one_camera("ocam", (160, 120)), "'ocam' is not one of"),
    ],
)
def test_other_models_are_refused_by_name(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
