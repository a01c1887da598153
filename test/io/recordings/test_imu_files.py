import numpy as np
import pytest

from featmatch_ros import ImuCalibration, InputError
from featmatch_ros.demo.scene_bag import START_NS
from featmatch_ros.io.recordings.imu_files import imu_file
from featmatch_ros.sensors.imu import ImuBuffer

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


def xyz(pattern, axes="xyz"):
    return ",".join(map(pattern.format, axes))


RATES, DEGREES = "0.1,-0.2,0.3", "5.729578,-11.459156,17.188734"
FORCE, IN_G = "1,2,9.5", "0.101972,0.203943,0.968730"


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (f"timestamp,{xyz('a_{}')},{xyz('alpha_{}')}", f"{{s}},{IN_G},{RATES}"),
        ("", f"{{s}},{IN_G},{RATES}"),
        (f"Time (s),{xyz('Gyroscope {} (deg/s)')},{xyz('Accelerometer {} (g)')}", f"{{s}},{DEGREES},{IN_G}"),
        (f"time,{xyz('Acc{}(g)')},{xyz('As{}(°/s)')},{xyz('Angle{}(°)')}", f"{{s}},{IN_G},{DEGREES},7,8,9"),
        (f"time,{xyz('{}acc [mg]')},{xyz('{}gyro [mrad/s]')}", "{s},101.972,203.943,968.73,100,-200,300"),
        (f"t,{xyz('Acc {} (m/s2)', 'zyx')},{xyz('Gyro {} (rad/s)', 'zyx')}", "{s},9.5,2,1,0.3,-0.2,0.1"),
        ("t,az,ay,ax,gz,gy,gx\ns,m/s2,m/s2,m/s2,mrad/s,mrad/s,mrad/s", "{s},9.5,2,1,300,-200,100"),
        ("# t [s] az [m/s^2] ay [m/s^2] ax [m/s^2] wz [1/s] wy [1/s] wx [1/s]", "{s} 9.5 2 1 0.3 -0.2 0.1"),
        ("Time\tAcc Z\tAcc Y\tAcc X\tGyro Z\tGyro Y\tGyro X", "{s}\t9.5\t2\t1\t0.3\t-0.2\t0.1"),
        ("# t, az, ay, ax, gz, gy, gx\n# --------", "{s} 9.5 2 1 0.3 -0.2 0.1"),
        ("t,az,ay,ax,yaw_rate,pitch_rate,roll_rate", "{s},9.5,2,1,0.3,-0.2,0.1,"),
        (
            f"__time,{xyz('/imu/angular_velocity/{}')},/imu/header/stamp,{xyz('/imu/acceleration/{}')}",
            f"7,{RATES},{{s}},{FORCE}",
        ),
        (f"time,{xyz('gyro_{}_dps')},{xyz('accel_{}_mss')}", f"{{s}},{DEGREES},{FORCE}"),
        (f"t,{xyz('accelerometer_m_s2[{}]', '012')},{xyz('gyro_rad[{}]', '012')}", f"{{s}},{FORCE},{RATES}"),
        (
            f"t,{xyz('lin_acc_{}')},{xyz('mag_{}')},{xyz('acc_{}')},{xyz('w{}')}",
            f"{{s}},0,0,0.1,1,0,0,{FORCE},{RATES}",
        ),
        (
            f"#timestamp [ns],{xyz('w_RS_S_{} [rad s^-1]')},{xyz('a_RS_S_{} [m s^-2]')}",
            f"{{ns}},{RATES},{FORCE}",
        ),
    ],
)
def test_the_names_and_units_of_real_loggers(tmp_path, header, row):
    buffer = ImuBuffer()
    for sample in imu_file(table(tmp_path, header, row)).samples():
        buffer.add(sample)
    samples = buffer.between(STAMPS[0], STAMPS[-1], ImuCalibration(np.eye(4)))
    assert np.allclose(np.c_[samples.gyro, samples.accel], [[0.1, -0.2, 0.3, 1, 2, 9.5]] * 4, atol=1e-4)


def test_seconds_and_nanoseconds_in_two_columns(tmp_path):
    rows = (f"{stamp // 10**9},{stamp % 10**9},{RATES},{FORCE}" for stamp in STAMPS)
    (tmp_path / "data.csv").write_text("\n".join([f"sec,nanosec,{xyz('g{}')},{xyz('a{}')}", *rows]))
    assert [sample.stamp_ns for sample in imu_file(tmp_path).samples()] == STAMPS
