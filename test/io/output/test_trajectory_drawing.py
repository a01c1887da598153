import numpy as np

from featmatch_ros import Pose
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.output import trajectory_drawing
from featmatch_ros.io.output.trajectory_drawing import STATE_COLOURS, TrajectoryPainter
from featmatch_ros.odometry.status import State


def pose(x, z, state="tracking"):
    transform = rigid(np.eye(3), np.array([x, 0, z]))
    return Pose(0, transform, np.eye(6), np.zeros(6), np.eye(6), State(state), 50, False)


def where(picture, state):
    """The rows and the columns of the pixels in a state's colour."""
    return np.nonzero((picture == STATE_COLOURS[state]).all(axis=2))


def test_the_map_shows_each_stretch_in_its_states_colour_also_once_it_is_thinned(monkeypatch):
    monkeypatch.setattr(trajectory_drawing, "MAX_POINTS", 16)
    painter = TrajectoryPainter()
    for step in [*(pose(0, z) for z in range(21)), *(pose(x, 20, "coasting") for x in range(1, 21)), None]:
        painter.add(step, "")
    picture = np.zeros((400, 600, 3), np.uint8)
    painter.draw(picture)
    forward, sideways, end = (where(picture[22:], state) for state in ("tracking", "coasting", "lost"))
    assert np.ptp(forward[0]) > 100 > 5 > np.ptp(forward[1])
    assert np.ptp(sideways[1]) > 100
    assert sideways[0].mean() < forward[0].mean()
    assert end[1].min() > sideways[1].mean() > forward[1].mean()
    assert picture[:22, :40, 2].sum() > 2 * picture[:22, :40, 1].sum()  # "lost", in red
