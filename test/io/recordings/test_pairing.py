import pytest

from featmatch_ros import InputError
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import flat, image, save, values, write_bag

ALL = range(6)


def pair(folder, patterns, lefts, rights):
    """Each image's value is its number. A pattern also gets a time that differs between the sides."""
    for side, pattern, numbers in zip(("left", "right"), patterns, (lefts, rights), strict=True):
        for number in numbers:
            save(folder / side / f"{pattern.format(number, 7000 + 33 * number + len(side))}.png", number)
    return folder


@pytest.mark.parametrize(
    "patterns", [("{:06d}", "{:06d}"), ("cam0_{}", "cam1_{:03d}"), ("{}_L", "{}_R"), ("{}_{}", "{}_{}")]
)
@pytest.mark.parametrize(
    ("lefts", "rights"), [(ALL, (0, 2, 3, 4, 5)), ((0, 2, 3, 4, 5), ALL), ((0, 1, 2, 4, 5), (0, 2, 3, 4, 5))]
)
def test_a_lost_image_shifts_neither_partners_nor_stamps(tmp_path, patterns, lefts, rights):
    found = values(open_recording(pair(tmp_path, patterns, lefts, rights), stereo=True, rate=10))
    assert [images for _, *images in found] == [[n] * (1 + (n in rights)) for n in lefts]
    assert [stamp for stamp, *_ in found] == [n * 10**8 for n in lefts]


def test_names_that_share_nothing_pair_in_order_unless_one_is_missing(tmp_path):
    pair(tmp_path, ("{1}", "{1}"), ALL, ALL)
    assert [images for _, *images in values(open_recording(tmp_path, stereo=True))] == [[n, n] for n in ALL]
    min((tmp_path / "right").iterdir()).unlink()
    with pytest.raises(InputError, match=r"has 6 images and .* has 5"):
        values(open_recording(tmp_path, stereo=True))


def test_a_rate_replaces_the_stamps_only_after_they_have_paired_the_images(tmp_path):
    entries = [
        (f"/{side}/image", image(flat(n), milliseconds=50 * n))
        for n in range(3)
        for side in ("left", "right")
        if (side, n) != ("right", 1)
    ]
    recording = open_recording(write_bag(tmp_path / "bag", entries), stereo=True, rate=10)
    assert values(recording) == [(0, 0, 0), (10**8, 1), (2 * 10**8, 2, 2)]


def test_kittis_times_go_by_the_images_numbers(tmp_path):
    for camera, numbers in (("image_0", (0, 1, 2)), ("image_1", (0, 2))):
        for number in numbers:
            save(tmp_path / camera / f"{number:06d}.png", number)
    (tmp_path / "times.txt").write_text("0.0\n0.1\n0.2")
    assert values(open_recording(tmp_path, stereo=True)) == [(0, 0, 0), (10**8, 1), (2 * 10**8, 2, 2)]
