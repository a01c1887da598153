import numpy as np

from featmatch_ros.geometry.se3 import adjoint, angle_of, exp, log, rigid, rotation_vector


def test_the_adjoint_carries_a_small_motion_into_the_other_frame():
    a_from_b = rigid(np.array([0.4, -0.9, 0.3]), np.array([1.0, 2.0, -0.5]))
    in_b = 1e-4 * np.array([1, -2, 3, 2, 1, -1])
    in_a = a_from_b @ rigid(in_b[3:], in_b[:3]) @ np.linalg.inv(a_from_b)
    assert np.allclose(adjoint(a_from_b) @ in_b, [*in_a[:3, 3], *rotation_vector(in_a[:3, :3])], atol=1e-6)


def test_a_constant_twist_drives_a_circle_and_the_logarithm_gives_it_back():
    twist = np.array([0, 0, np.pi, 0, np.pi / 2, 0])
    assert np.allclose(exp(twist)[:3, 3], [2, 0, 2])
    assert np.allclose(log(exp(twist)), twist)


def test_the_angle_is_right_from_none_to_a_half_turn():
    for angle in (0, 1e-9, 1, 2, np.pi):
        assert np.isclose(
            angle_of(rigid(angle * np.array([0.6, 0, 0.8]), np.ones(3))), angle, rtol=1e-6, atol=0
        )
