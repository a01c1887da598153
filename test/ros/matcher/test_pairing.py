import pytest
from sensor_msgs.msg import Image

from featmatch_ros.ros.matcher.pairing import Pairing, Partner
from tools.probe import header

TOLERANCE = 0.005
PATIENCE = 0.1


def at(seconds):
    return Image(header=header(seconds))


def stereo(right_is_published=True, needed=True):
    right = Partner(lambda _: 10, lambda: right_is_published)
    return Pairing({"right": right, "depth": Partner(lambda _: 10, lambda: False, 0.02)}, lambda _: needed)


def ready(pairing, now=0.0):
    return list(pairing.ready(now, TOLERANCE, PATIENCE))


def offer(pairing, seconds, now=0.0):
    pairing.add(at(seconds), now)
    return ready(pairing, now)


def test_an_image_waits_for_its_partner_whichever_comes_first():
    pairing = stereo()
    assert offer(pairing, 10) == []
    pairing.partners["right"].add(at(10.003))
    pairing.partners["right"].add(at(10.1))
    assert [bundle.right for bundle in ready(pairing) + offer(pairing, 10.1)] == [at(10.003), at(10.1)]


def test_the_nearest_partner_is_taken_and_depth_has_a_wider_tolerance():
    pairing = stereo()
    for seconds in (9.996, 10.001, 10.004):
        pairing.partners["right"].add(at(seconds))
    pairing.partners["depth"].add(at(10.015))
    (bundle,) = offer(pairing, 10)
    assert (bundle.right, bundle.depth) == (at(10.001), at(10.015))


def test_a_partner_that_has_passed_the_stamp_is_not_awaited():
    pairing = stereo()
    pairing.partners["right"].add(at(10.1))
    assert offer(pairing, 10)[0].right is None


def test_a_topic_without_a_publisher_is_not_awaited():
    assert offer(stereo(right_is_published=False), 10)[0].right is None


def test_a_partner_that_nothing_needs_is_not_awaited():
    assert offer(stereo(needed=False), 10)[0].right is None


@pytest.mark.parametrize(("rate", "every"), [(30, 1), (30, 2), (30, 5), (60, 1)])
def test_only_a_depth_that_is_due_is_awaited(rate, every):
    pairing = stereo(right_is_published=False)
    for n in range(40):
        stamp = 10 + n / rate
        bundles = offer(pairing, stamp)
        if n % every == 0:
            assert bundles == [] or n <= every
            pairing.partners["depth"].add(at(stamp + 0.002))
            bundles += ready(pairing)
        if n > every:
            assert [bundle.depth for bundle in bundles] == [None if n % every else at(stamp + 0.002)]


def test_a_partner_that_dropped_out_is_awaited_once_and_again_when_it_returns():
    pairing = stereo()
    assert offer(pairing, 10) == ready(pairing, 0.9 * PATIENCE) == []
    assert ready(pairing, PATIENCE)[0].right is None
    assert len(offer(pairing, 10.1)) == 1
    pairing.partners["right"].add(at(10.1))
    assert offer(pairing, 10.2) == []


@pytest.mark.parametrize("before", [11.5, 500])
def test_partners_from_before_a_jump_back_in_time_do_not_count(before):
    pairing = stereo()
    pairing.partners["right"].add(at(before))
    assert offer(pairing, 10) == []
    pairing.partners["right"].add(at(10))
    assert ready(pairing)[0].right == at(10)
