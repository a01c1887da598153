import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.io.recordings.recording import open_recording
from support.recordings import save, values


@pytest.mark.parametrize("how", [{"find_range": True}, {"depth": "depth"}, {"depth": "depth.txt"}])
def test_tum_pairs_depth_by_the_nearest_stamp(tmp_path, how):
    save(tmp_path / "rgb/a.png", 7)
    save(tmp_path / "depth/a.png", 5000, np.uint16)
    save(tmp_path / "depth/b.png", 10000, np.uint16)
    (tmp_path / "rgb.txt").write_text("# comment\n1.000 rgb/a.png\n2.000 rgb/a.png\n")
    (tmp_path / "depth.txt").write_text("0.985 depth/a.png\n1.010 depth/b.png\n")
    assert values(open_recording(tmp_path, **how)) == [(10**9, 7, pytest.approx(2)), (2 * 10**9, 7)]


@pytest.mark.parametrize("row", ["1.0 rgb/a.png 1.01 depth/a.png", "1.01 depth/a.png 1.0 rgb/a.png"])
@pytest.mark.parametrize("name", ["", "associations.txt"])
def test_an_associations_file_lists_images_and_depth(tmp_path, row, name):
    save(tmp_path / "rgb/a.png", 7)
    save(tmp_path / "depth/a.png", 10000, np.uint16)
    (tmp_path / "associations.txt").write_text(row)
    assert values(open_recording(tmp_path / name, find_range=True)) == [(10**9, 7, pytest.approx(2))]


def listed_depth(folder, sample, **options):
    save(folder / "rgb/a.png", 7)
    save(folder / "depth/a.png", sample, np.uint16)
    (folder / "rgb.txt").write_text("1.0 rgb/a.png")
    (folder / "depth.txt").write_text("1.0 depth/a.png")
    return values(open_recording(folder, find_range=True, **options))[0][2]


def test_depth_that_may_be_millimetres_needs_its_unit(tmp_path):
    with pytest.raises(InputError, match=r"2\.29 m .* 0\.458 m .* --depth-scale 1000"):
        listed_depth(tmp_path, 2289)
    assert listed_depth(tmp_path, 2289, depth_scale=1000) == pytest.approx(2.289)


@pytest.mark.parametrize("sample", [3505, 11446], ids=["millimetres times five", "too far for millimetres"])
def test_rendered_depth_is_at_5000_a_metre(tmp_path, sample):
    assert listed_depth(tmp_path, sample) == pytest.approx(sample / 5000)


def kinect(nearest):
    """Metres [24, 32] from there to twice as far, in steps of an eighth of a pixel of disparity."""
    metres = 348 / np.rint(348 / np.linspace(nearest, 2 * nearest, 24 * 32))
    metres[-1] = 0
    return metres.reshape(24, 32)


@pytest.mark.parametrize("nearest", [0.5, 1, 2, 4])
def test_a_depth_cameras_steps_show_its_unit(tmp_path, nearest):
    metres = kinect(nearest)
    assert listed_depth(tmp_path, np.rint(5 * 1.031 * np.rint(1000 * metres))) == pytest.approx(
        1.031 * metres[0, 0], abs=1e-3
    )
    with pytest.raises(InputError, match="--depth-scale 1000 or --depth-scale 5000"):
        listed_depth(tmp_path, np.rint(1000 * metres))


@pytest.mark.parametrize(
    "samples",
    [[11446, 11447, 0], [11446, 11447, 65535], [8010, 8020, 0]],
    ids=["with holes", "with a sky", "in whole centimetres"],
)
def test_a_far_scene_in_millimetres_is_not_taken_for_a_near_one(tmp_path, samples):
    row = np.resize(samples, 32)
    with pytest.raises(InputError, match="--depth-scale 1000 or --depth-scale 5000"):
        listed_depth(tmp_path, row)
    assert listed_depth(tmp_path, row, depth_scale=1000) == pytest.approx(samples[0] / 1000)


def test_a_depth_cameras_millimetres_times_five_may_have_holes(tmp_path):
    assert listed_depth(tmp_path, np.resize([3505, 3510, 0, 9000], 32)) == pytest.approx(0.701)


@pytest.mark.parametrize(
    "entry", ["png_depth_scale: 1000", "Camera.DepthMapFactor: 1000", "depth: {unit: mm}"]
)
def test_the_calibration_may_state_the_unit_under_any_usual_key(tmp_path, entry):
    (tmp_path / "camera.yaml").write_text(f"K: [30, 0, 16, 0, 30, 12, 0, 0, 1]\nD: [0, 0, 0, 0, 0]\n{entry}")
    assert listed_depth(tmp_path, 11446) == pytest.approx(11.446)
