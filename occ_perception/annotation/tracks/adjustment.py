"""Correct the route by the objects that stand still.

Ego poses soon err by decimetres, which would blur every shape.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from occ_perception.annotation.tracks.motion import Poses
from occ_perception.annotation.tracks.odometry import Route
from occ_perception.geometry.columns import CENTRE
from occ_perception.geometry.transforms import from_euler
from occ_perception.support.arrays import Array

_STEP_ERROR, _STEP_SHARE, _TURN_ERROR = 0.01, 0.06, 0.002
"""Of the pose from one frame to the next: metres, a share of the step, and radians."""
_ROUNDS = 3


def adjust(route: Route, landmarks: Sequence[Poses]) -> list[Array]:
    """Shift and turn each frame's pose so that every landmark keeps one place.

    Returns those places.
    """
    poses = route.world_from_output
    count = len(route.seconds)
    frames = np.concatenate([one.frames for one in landmarks])
    places = np.vstack([one.boxes[:, CENTRE] for one in landmarks])
    owners = np.concatenate([np.full(len(one.frames), i) for i, one in enumerate(landmarks)])
    means = np.array([one.boxes[:, CENTRE].mean(axis=0) for one in landmarks])
    whitening = np.linalg.inv(
        np.linalg.cholesky(np.concatenate([one.covariances[:, :3, :3] for one in landmarks]))
    )

    # A row for each axis of each measurement: place + shift + turn x arm - landmark = 0.
    eye = np.broadcast_to(np.eye(3), whitening.shape)
    arms = places - poses[frames, :3, 3]
    slopes = whitening @ np.concatenate([eye, np.cross(arms[:, None], np.eye(3)), -eye], axis=2)
    pose_columns = 6 * frames[:, None] + np.arange(6)
    landmark_columns = 6 * count + 3 * owners[:, None] + np.arange(3)
    columns = np.hstack([pose_columns, landmark_columns])
    shape = 3 * len(frames), 6 * count + 3 * len(landmarks)
    row_starts = 9 * np.arange(shape[0] + 1)
    seen = sparse.csr_matrix((slopes.ravel(), columns.repeat(3, axis=0).ravel(), row_starts), shape)
    gaps = np.einsum("nij,nj->ni", whitening, means[owners] - places).ravel()

    steps = _STEP_ERROR + _STEP_SHARE * np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)
    step_errors = np.outer(steps, (1, 1, 0.5))
    errors = np.column_stack([step_errors, np.full((count - 1, 3), _TURN_ERROR)]).ravel()
    changes = sparse.diags([-1 / errors, 1 / errors], [0, 6], (len(errors), shape[1]))
    firmness = np.append(np.tile([1e-2] * 3 + [1e2] * 3, count), np.zeros(3 * len(landmarks)))
    stiffness = changes.T @ changes + sparse.diags(firmness)
    weights = np.ones(shape[0])
    for _ in range(_ROUNDS):
        normal_matrix = seen.T @ sparse.diags(weights) @ seen + stiffness
        solution = spsolve(normal_matrix.tocsc(), seen.T @ (weights * gaps))
        residuals = (seen @ solution - gaps).reshape(-1, 3)
        weights = np.repeat(1 / (1 + (residuals**2).sum(axis=1) / 4), 3)
    for pose, change in zip(poses, solution[: 6 * count].reshape(-1, 6), strict=True):
        shift, angles = np.split(change, 2)
        pose[:3, :3] = from_euler(*angles)[:3, :3] @ pose[:3, :3]
        pose[:3, 3] += shift
    return list(means + solution[6 * count :].reshape(-1, 3))
