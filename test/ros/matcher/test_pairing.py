import pytest
from sensor_msgs.msg import Image

from featmatch_ros.ros.matcher.pairing import Pairing, Partner
from tools.probe import header

TOLERANCE = 0.005
PATIENCE = 0.1


def at(seconds):
    return Image(header=header(seconds))


def stereo(right_is_published=True):
    return Pairing(Partner(10, lambda: right_is_published), Partner(10, lambda: False, 0.02), PATIENCE)


def ready(pairing, now=0.0):
    return list(pairing.ready(now, TOLERANCE))


def offer(pairing, seconds, now=0.0):
    pairing.waiting.append((now, at(seconds)))
    return ready(pairing, now)


def test_an_image_waits_for_its_partner_whichever_comes_first():
    pairing = stereo()
    assert offer(pairing, 10) == []
    pairing.right.add(at(10.003))
    pairing.right.add(at(10.1))
    assert [bundle.right for bundle in ready(pairing) + offer(pairing, 10.1)] == [at(10.003), at(10.1)]


def test_the_nearest_partner_is_taken_and_depth_has_a_wider_tolerance():
    pairing = stereo()
    for seconds in (9.996, 10.001, 10.004):
        pairing.right.add(at(seconds))
    pairing.depth.add(at(10.015))
    (bundle,) = offer(pairing, 10)
    assert (bundle.right, bundle.depth) == (at(10.001), at(10.015))


def test_a_partner_that_has_passed_the_stamp_is_not_awaited():
    pairing = stereo()
    pairing.right.add(at(10.1))
    assert offer(pairing, 10)[0].right is None


def test_a_topic_without_a_publisher_is_not_awaited():
    assert offer(stereo(right_is_published=False), 10)[0].right is None


def test_a_partner_that_dropped_out_is_awaited_once_and_again_when_it_returns():
    pairing = stereo()
    assert offer(pairing, 10) == ready(pairing, 0.9 * PATIENCE) == []
    assert ready(pairing, PATIENCE)[0].right is None
    assert len(offer(pairing, 10.1)) == 1
    pairing.right.add(at(10.1))
    assert offer(pairing, 10.2) == []


@pytest.mark.parametrize("before", [11.5, 500])
def test_partners_from_before_a_jump_back_in_time_do_not_count(before):
    pairing = stereo()
    pairing.right.add(at(before))
    assert offer(pairing, 10) == []
    pairing.right.add(at(10))
    assert ready(pairing)[0].right == at(10)
