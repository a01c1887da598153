import pytest

from featmatch_ros import InputError
from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.io.recordings.imu_files import imu_file

STAMPS = [START_NS + n * 5_000_000 for n in range(4)]
ROSTOPIC = ",".join(
    ["%time", "field.header.stamp", "field.header.frame_id", "field.orientation.x"]
    + [f"field.{name}.{axis}" for name in ("angular_velocity", "linear_acceleration") for axis in "xyz"]
)


def table(tmp_path, header, row, end=""):
    rows = [row.format(ns=ns, s=f"{ns // 10**9}.{ns % 10**9:09d}") for ns in STAMPS]
    (tmp_path / "data.csv").write_text("\n".join([header, *rows, end]))
    return tmp_path


@pytest.mark.parametrize(
    ("header", "row", "end"),
    [
        ("", "{ns},0.1,-0.2,0.3,1,2,9.5", ""),
        ("", "{s} 0.1 -0.2 0.3 1 2 9.5", "1700000001.0 0.1 -0."),
        ("", "{ns};0,1;-0,2;0,3;1;2;9,5;36,6", f"{START_NS + 10**8};nan;0;0;0;0;0;0"),
        ("", "{ns},1,2,9.5,0.1,-0.2,0.3", ""),
        ("az,ay,ax,gz,gy,gx,t", "9.5,2,1,0.3,-0.2,0.1,{s}", ""),
        (ROSTOPIC, "7,{ns},imu,0,0.1,-0.2,0.3,1,2,9.5", ""),
    ],
)
def test_each_form_gives_the_same_samples(tmp_path, header, row, end):
    samples = list(imu_file(table(tmp_path, header, row, end)).samples())
    assert samples == [(stamp, (0.1, -0.2, 0.3), (1, 2, 9.5)) for stamp in STAMPS]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("{ns},1,2,9.5", "line 2: there should be a time, three angular rates"),
        ("{ns},0,0,0,1,0.1,0.2,0.3,1,2,9.5", "11 columns"),
        ("1.7E+18,0.1,0.2,0.3,1,2,9.5", "rising times"),
        ("{ns},0.1,x,0.3,1,2,9.5", "line 2: column 3"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        imu_file(table(tmp_path, "", row))
