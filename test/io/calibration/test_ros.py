"""A camera_info message, as each tool saves it."""

import json

import numpy as np
import pytest
import yaml

from featmatch_ros import InputError
from featmatch_ros.io.calibration import read_rig
from featmatch_ros.io.calibration.camera_info import info_fields
from support.calibrations import LEFT, RIGHT, assert_rig


def message(fields, ros1=False):
    arrays = {key.upper() if ros1 else key: fields[key].tolist() for key in "dkrp"}
    return {
        "header": {"stamp": {"sec": 1, "nanosec": 2}, "frame_id": "camera"},
        **{key: fields[key] for key in ("height", "width", "distortion_model")},
        **arrays,
        "binning_x": 0,
        "binning_y": 0,
        "roi": {"x_offset": 0, "y_offset": 0, "height": 0, "width": 0, "do_rectify": False},
    }


def echo(fields, ros1=False):
    return (
        yaml.safe_dump(message(fields, ros1), sort_keys=False, default_flow_style=None if ros1 else False)
        + "---\n"
    )


def echo_csv(fields):
    columns = {"%time": 1} | {f"field.{key}": fields[key] for key in ("height", "width", "distortion_model")}
    columns |= {f"field.{key.upper()}{n}": value for key in "dkrp" for n, value in enumerate(fields[key])}
    columns |= {"field.binning_x": 0, "field.roi.width": 0}
    return "\n".join(",".join(map(str, row)) for row in (columns, columns.values()))


SAVED = {
    "rostopic echo": lambda fields: echo(fields, ros1=True),
    "ros2 topic echo": echo,
    "interrupted": lambda fields: echo(fields) * 2 + echo(fields)[:200] + "^C",
    "with the prompt": lambda fields: "me@robot:~$ ros2 topic echo /camera_info\n" + echo(fields),
    "without the header": lambda fields: "height:" + echo(fields).partition("height:")[2] + echo(fields),
    "rostopic echo -p": echo_csv,
    "JSON": lambda fields: json.dumps(message(fields)),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_saved_pair(write, saved):
    files = [write(str(n), SAVED[saved](fields)) for n, fields in enumerate(info_fields([LEFT, RIGHT]))]
    assert_rig(read_rig(files, None))
    assert np.allclose(read_rig(files, True)[1].matrix, LEFT.matrix)


def test_its_binning_is_applied(read):
    (camera,) = read(echo(info_fields([LEFT])[0]).replace("binning_x: 0", "binning_x: 2"))
    assert (camera.width, camera.height, camera.fx) == (160, 240, 100)


def test_a_cut_message_is_refused(read):
    with pytest.raises(InputError, match="'p' has size 3, not 12"):
        read("\n".join(echo(info_fields([LEFT])[0]).splitlines()[:38]))
