import pytest

from featmatch_ros.sensors.cadence import Cadence


@pytest.mark.parametrize(
    ("milliseconds", "missing"),
    [
        ([0, 50, 100, 150, 200, 280, 330], 0),  # jitter
        ([0, 50, 100, 150, 200, 350], 2),
        ([0, 100, 150, 200, 250], 1),  # lost before the period was known
        ([0, 50, 100, 150, 200, 200, 120, 250], 0),  # a repeated and a late frame
        ([9000, 9050, 9100, 9150, 9200, 0, 50, 150], 1),  # a jump back
    ],
)
def test_missing_frames_are_counted(milliseconds, missing):
    cadence = Cadence()
    assert sum(cadence.add(stamp * 10**6).missing for stamp in milliseconds) == missing
    assert cadence.period == 50 * 10**6
