import numpy as np
import pytest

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
