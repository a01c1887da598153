from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from featmatch_ros import InputError
from featmatch_ros.geometry.se3 import rigid
from featmatch_ros.io.output import colmap_model
from featmatch_ros.io.output.colmap_model import ColmapModel, colmap_lens
from support.calibrations import LEFT, WIDE

POINTS = np.random.default_rng(0).uniform((-1, -1, 3), (1, 1, 6), (20, 3))
POSES = [rigid(np.array([0.02, 0.05, 0.1]) * n, np.array([0.3, 0.05, 0.1]) * n) for n in range(4)]
GREY = np.full((240, 320), 77, np.uint8)
CAMERAS = {
    "PINHOLE": replace(LEFT, distortion=()),
    "OPENCV": LEFT,
    "FULL_OPENCV": replace(LEFT, distortion=(-0.1, 0.01, 0.002, -0.003, 0.05)),
    "OPENCV_FISHEYE": WIDE["equidistant"],
}


def seen(camera, pose):
    points = (POINTS - pose[:3, 3]) @ pose[:3, :3]
    plane = points[:, :2] / points[:, 2:]
    return SimpleNamespace(
        ids=np.arange(20, dtype=np.uint32),
        points=camera.project(plane),
        undistorted=plane,
        depths=points[:, 2],
    )


def read_back(folder, camera, frames):
    pycolmap = pytest.importorskip("pycolmap")
    with closing(ColmapModel(folder, camera)) as model:
        for index, tracks in enumerate(frames):
            model.add(index, GREY, tracks, POSES[index])
    return pycolmap.Reconstruction(folder)


@pytest.mark.parametrize("name", CAMERAS)
def test_colmap_projects_the_points_onto_their_observations(tmp_path, name):
    model = read_back(tmp_path, CAMERAS[name], [seen(CAMERAS[name], pose) for pose in POSES])
    assert model.cameras[1].model.name == name
    assert model.cameras[1].principal_point_x == CAMERAS[name].cx + 0.5
    assert np.allclose([model.points3D[n].xyz for n in range(20)], POINTS, atol=1e-4)
    assert np.allclose(model.images[4].projection_center(), POSES[3][:3, 3])
    model.update_point_3d_errors()
    assert model.compute_mean_reprojection_error() < 0.002
    assert model.compute_num_observations() == 80


def test_rays_outweigh_depths_and_what_does_not_agree_is_left_out(tmp_path):
    frames = [seen(LEFT, pose) for pose in POSES]
    for tracks in frames:
        tracks.depths[0] = 0
        tracks.depths[1] *= 1.2
    frames[3].points[2] += 30
    frames[3].ids[19] = 99
    model = read_back(tmp_path, LEFT, frames)
    assert set(model.points3D) == set(range(1, 20))
    assert np.linalg.norm(model.points3D[1].xyz - POINTS[1]) < 0.05 * POINTS[1, 2]
    assert [model.points3D[n].track.length() for n in (1, 2, 19)] == [4, 3, 3]


def test_the_tables_keep_up_with_the_run_at_a_linear_cost(tmp_path, monkeypatch):
    written = []  # the images in each version of the tables

    def count(tables):
        written.append(len(list(tables[tmp_path / "images.txt"])) // 2)

    monkeypatch.setattr(colmap_model, "write_together", count)
    with closing(ColmapModel(tmp_path, LEFT)) as model:
        for index in range(100):
            model.add(index, GREY[:8, :8], seen(LEFT, POSES[0]), POSES[0])
            assert written[-1] >= 0.8 * (index + 1)
    assert written[-1] == 100
    assert sum(written) < 6 * 100


@pytest.mark.parametrize("name", ["double_sphere", "tilted"])
def test_other_lenses_are_refused(name):
    with pytest.raises(InputError, match="COLMAP"):
        colmap_lens(WIDE[name])
