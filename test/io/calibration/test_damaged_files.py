"""Seeded damage to a file of each format: it gives usable cameras, or a message that names the file."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from featmatch_ros import InputError, read_calibration
from featmatch_ros.geometry.rig import Rig
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.calibration.camera_info import info_fields
from featmatch_ros.io.calibration.writer import write_calibration
from support.calibrations import KITTI, LEFT, RIGHT, ROS_INI, ROS_YAML, WIDE, euroc, kalibr

MESSAGE = {key: np.asarray(value).tolist() for key, value in info_fields([LEFT])[0].items()}
COLUMNS = {f"field.{key.upper()}{n}": value for key in "dkrp" for n, value in enumerate(MESSAGE[key])}
LENS = {"fx": 200, "fy": 201, "cx": 160, "cy": 120}
BENDS = {"k1": -0.1, "k2": 0.01, "p1": 0, "p2": 0}
PLACE = {"px": 0.1, "py": 0, "pz": 0, "qx": 0, "qy": 0, "qz": 0, "qw": 1}
BASALT = {
    "intrinsics": [{"camera_type": "ds", "intrinsics": LENS | {"xi": -0.2, "alpha": 0.6}}],
    "resolution": [[320, 240]],
    "T_imu_cam": [PLACE],
}
FILES = {
    "ROS": ROS_YAML,
    "INI": ROS_INI,
    "echo": "header: {}\n"
    + "".join(f"{key}: {value}\n" for key, value in reversed(MESSAGE.items()))
    + "binning_x: 1\nroi: {x_offset: 0, width: 0}\n",
    "CSV": f"%time,field.width,field.height,{','.join(COLUMNS)}\n"
    f"0,320,240,{','.join(map(str, COLUMNS.values()))}",
    "Kalibr": kalibr() + f"\n  T_cam_imu: {RIGHT.pose.tolist()}\n  rostopic: /a",
    "EuRoC": euroc(RIGHT),
    "KITTI": KITTI,
    "VINS": f"model_type: PINHOLE\nimage_width: 320\nimage_height: 240\nprojection_parameters: {LENS}\n"
    f"distortion_parameters: {BENDS}",
    "ORB-SLAM": "".join(f"Camera.{key}: {value}\n" for key, value in (LENS | BENDS | {"bf": 24}).items())
    + "DepthMapFactor: 1000",
    "Basalt": json.dumps({"value0": BASALT}),
    "XML": "<s><K><data>200 0 160 0 201 120 0 0 1</data></K><D><data>-0.1 0 0 0 0</data></D></s>",
}
TOKENS = "|0|-1|1e308|1e-320|.nan|.inf|x|[]|{}|[[1]]|~|true|\n|,|:|'|[|\0".split("|")
EDITS = st.lists(st.tuples(st.integers(0, 10**4), st.sampled_from(TOKENS)), min_size=1, max_size=3)
FIXTURES_ARE_SHARED = [HealthCheck.function_scoped_fixture]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_read_or_refused(write, name):
    assert read_calibration(write("c", FILES[name]))

    @settings(max_examples=30)
    @given(EDITS)
    def check(edits):
        words = re.findall(r"[-\w.]+|\s+|.", FILES[name])
        for place, token in edits:
            words[place % len(words)] = token
        path = write("c", "".join(words))
        try:
            cameras = read_calibration(path)
        except InputError as error:
            assert str(path) in str(error)
        else:
            assert all(np.isfinite([*each.matrix.flat, *each.pose.flat]).all() for each in cameras)
            assert all(each.fx > 1 and each.width >= 0 for each in cameras)

    check()


@settings(max_examples=25, suppress_health_check=FIXTURES_ARE_SHARED)
@given(
    st.sampled_from([LEFT, *WIDE.values()]),
    st.floats(100, 900),
    st.tuples(*[st.floats(-0.3, 0.3)] * 3),
    st.floats(0.01, 1.5),
)
def test_any_rig_that_is_written_is_read_back(tmp_path, camera, focal, rotation, baseline):
    right = replace(camera, fx=focal, pose=rigid(np.array(rotation), np.array([baseline, 0, 0])))
    write_calibration(tmp_path / "c", Rig.of([camera, right]))
    found = read_calibration(tmp_path / "c")
    assert found == [camera, right]
    assert found[1].pose == pytest.approx(right.pose)
