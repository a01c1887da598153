"""Images in GPU memory give what the same images give in host memory."""

import ctypes
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from featmatch_ros import InputError, Matcher, Tracker
from featmatch_ros.runtime.driver.device import Device
from featmatch_ros.runtime.driver.foreign import adopted, as_bgr, by_dlpack
from featmatch_ros.sensors.device_image import DeviceImage
from featmatch_ros.sensors.grey import to_grey
from support.encoded import tinted
from support.images import room, shifted
from support.rigs import RIGS, shot
from support.tracking import assert_same_tracks

GREY = room(320, 240).copy()
BGRA = np.dstack([GREY, GREY // 2, 255 - GREY, GREY // 3])
PLANES = np.ascontiguousarray(BGRA[..., 2::-1].transpose(2, 0, 1))
# Each is what is stored, the view of it that is the image, and the same image as NumPy would hold it.
FORMS = {
    "grey": (GREY, lambda a: a, GREY),
    "cropped": (GREY, lambda a: a[8:200, 3:301], GREY[8:200, 3:301]),
    "upside down": (GREY, lambda a: a[::-1], GREY[::-1]),
    "bgra": (BGRA, lambda a: a, BGRA),
    "a batch of rgb planes": (PLANES, lambda a: a[None], BGRA),
    "16 bits": (GREY * np.uint16(4), lambda a: a, GREY * np.uint16(4)),
    "floats": (PLANES / np.float32(255), lambda a: a, BGRA / np.float32(255)),
}


@pytest.mark.skipif(not hasattr(np, "from_dlpack"), reason="NumPy 1.21 has no DLPack")
@pytest.mark.parametrize("form", FORMS)
def test_a_dlpack_export_is_read_by_its_strides(form):
    stored, view, expected = FORMS[form]
    array = by_dlpack(view(stored), stream=None)

    def read_bytes(address, count):
        assert 0 <= address - stored.ctypes.data <= stored.nbytes - count
        return np.frombuffer(ctypes.string_at(address, count), np.uint8)

    assert np.array_equal(to_grey(DeviceImage(*as_bgr(array), array.dtype, 0, read_bytes)), to_grey(expected))


@pytest.mark.parametrize(
    ("shape", "cause"), [((2, 3, 64, 64), "shape"), ((0, 9), "shape"), ((9, 99999), "limit")]
)
def test_what_is_no_image_is_refused_before_the_gpu_is_asked(shape, cause):
    interface = {"shape": shape, "typestr": "|u1", "data": (4096, False), "version": 3}
    with pytest.raises(InputError, match=cause):
        adopted(SimpleNamespace(__cuda_array_interface__=interface))


@pytest.fixture
def on_gpu():
    with closing(Device(0)) as device:

        def uploaded(stored, view=lambda a: a):
            offset = view(stored).ctypes.data - stored.ctypes.data
            device.enter()
            where = {"data": (device.constant(stored).address + offset, False), "stream": int(device.stream)}
            return SimpleNamespace(__cuda_array_interface__=view(stored).__array_interface__ | where)

        yield uploaded


@pytest.mark.gpu
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_features_of_the_host_image(base, on_gpu, form, monkeypatch):
    stored, view, expected = FORMS[form]
    if stored.dtype == np.uint8 and base.backend == "tensorrt":
        monkeypatch.delattr(DeviceImage, "on_host")
    with Matcher(share=base) as matcher:
        found, wanted = matcher.extract(on_gpu(stored, view)), matcher.extract(expected)
    assert len(wanted) > 100
    assert np.array_equal(found.keypoints, wanted.keypoints)
    assert np.array_equal(found.descriptors, wanted.descriptors)


@pytest.mark.gpu
def test_matches_and_a_flat_image(base, on_gpu):
    pair = [np.ascontiguousarray(image) for image in shifted(320, 240, 9, 5)]
    flat = 90 + GREY % 2
    with Matcher(share=base) as matcher:
        assert np.array_equal(matcher.match(*map(on_gpu, pair)).points1, matcher.match(*pair).points1)
        assert len(matcher.extract(on_gpu(flat))) == 0
        flat[-40:, -40:] = GREY[:40, :40]
        assert len(matcher.extract(on_gpu(flat))) == len(matcher.extract(flat)) > 0


@pytest.mark.gpu
def test_a_pair_gives_the_same_tracks_and_is_not_fetched_first(base, on_gpu, monkeypatch):
    if base.backend == "tensorrt":
        monkeypatch.delattr(DeviceImage, "on_host")
    with Tracker(*RIGS["rectified"], share=base) as given, Tracker(*RIGS["rectified"], share=base) as wanted:
        for left, right in [(0, 0), (1, 1), (1, 1), (2, 2), (3, 2)]:
            pair = tinted(shot(left)[0]), shot(right, side=1)[0]
            tracks = given.update(on_gpu(pair[0]), right=on_gpu(pair[1]))
            assert_same_tracks(tracks, wanted.update(to_grey(pair[0]), right=pair[1]))
    assert np.count_nonzero(tracks.ages == 4) > 50
    assert tracks.stereo_fault  # the right image is frozen, which the host's copy shows


@pytest.mark.gpu
def test_an_address_that_is_not_on_a_gpu_is_refused():
    with closing(Device(0)), pytest.raises(InputError, match="CUDA does not know its address"):
        adopted(SimpleNamespace(__cuda_array_interface__=GREY.__array_interface__))


@pytest.mark.gpu
def test_a_pytorch_tensor_is_read_once_its_stream_has_written_it(base):
    torch = pytest.importorskip("torch")
    with Matcher(share=base) as matcher, torch.cuda.stream(torch.cuda.Stream()):
        wanted = matcher.extract(BGRA)
        source = torch.from_numpy(PLANES).cuda()
        matcher.extract(source)
        late = torch.zeros_like(source)
        torch.cuda._sleep(200_000_000)
        late.copy_(source)
        assert np.array_equal(matcher.extract(late).keypoints, wanted.keypoints)
