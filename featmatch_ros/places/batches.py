"""`geometry.se3` for many transforms [N, 4, 4] and small motions [N, 6] at once."""

import numpy as np


def inverses(transforms: np.ndarray) -> np.ndarray:
    """`inverse` of each."""
    result = np.zeros(transforms.shape)
    result[:, :3, :3] = transforms[:, :3, :3].transpose(0, 2, 1)
    result[:, :3, 3] = -np.einsum("nji,nj->ni", transforms[:, :3, :3], transforms[:, :3, 3])
    result[:, 3, 3] = 1
    return result


def adjoints(transforms: np.ndarray) -> np.ndarray:
    """`adjoint` of each [N, 6, 6]."""
    rotations = transforms[:, :3, :3]
    result = np.zeros((len(transforms), 6, 6))
    result[:, :3, :3] = result[:, 3:, 3:] = rotations
    result[:, :3, 3:] = np.cross(transforms[:, :3, 3, None], rotations, axis=1)
    return result


def motions_of(transforms: np.ndarray) -> np.ndarray:
    """Each one's translation and rotation vector [N, 6]."""
    from scipy.spatial.transform import Rotation

    return np.hstack([transforms[:, :3, 3], Rotation.from_matrix(transforms[:, :3, :3]).as_rotvec()])


def transforms_of(motions: np.ndarray) -> np.ndarray:
    """The inverse of `motions_of`."""
    from scipy.spatial.transform import Rotation

    result = np.zeros((len(motions), 4, 4))
    result[:, :3, :3] = Rotation.from_rotvec(motions[:, 3:]).as_matrix()
    result[:, :3, 3] = motions[:, :3]
    result[:, 3, 3] = 1
    return result


def are_rigid(transforms: np.ndarray) -> bool:
    """Whether all are finite, and are a rotation and a translation."""
    if not np.isfinite(transforms).all():
        return False
    is_orthonormal = np.allclose(inverses(transforms) @ transforms, np.eye(4), atol=1e-5)
    return bool(is_orthonormal and (np.linalg.det(transforms) > 0).all())
