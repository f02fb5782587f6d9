"""Where a box of about a known size and heading must stand to have an outline in the image."""

import numpy as np

from occ_perception.fitted import FITTED
from occ_perception.geometry.columns import CENTRE, HEIGHT, SIZE, YAW, Z
from occ_perception.models.boxes.inputs import Windows, cartesian, outlines, polar
from occ_perception.support.arrays import Array

_SIZE_CORRELATION = 0.75 * np.eye(3) + 0.25
"""Between a network's errors in log length, width and height."""
_STEPS, _NUDGE = 8, 1e-4
_LONGEST_STEP = np.array([0.3, 0.2, 0.2, 0.1, 0.1, 0.1, 0.3])
_NUDGES = np.vstack([np.zeros(7), _NUDGE * np.eye(7)])


class Solver:
    """Least squares on four edges, the size, the yaw and the ground, for all of a view's objects at
    once.

    A state is the log distance, bearing and elevation from the camera, the log size, and the yaw.
    """

    def __init__(
        self,
        windows: Windows,
        sizes: Array,
        yaws: Array,
        overhangs: Array,
        exact: Array,
        ground: float,
    ) -> None:
        """`exact` marks the edges that are the outline itself. `ground` is as in `BoxSpec`."""
        self._windows = windows
        self._sizes = sizes
        self._yaws = yaws
        self._ground = ground
        self._errors = errors = FITTED.box_solver
        size_spread = np.array([errors["length"], errors["width"], errors["height"]])
        size_covariance = np.outer(size_spread, size_spread) * _SIZE_CORRELATION
        self._size_whitening = np.linalg.inv(np.linalg.cholesky(size_covariance))
        overhangs = np.where(exact, 0, overhangs)
        self._outline = windows.widened(overhangs)
        loose = errors["loose_edge"] + errors["guessed_edge"] * (abs(overhangs) + windows.cut)
        shares = np.where(exact, errors["exact_edge"], loose)
        self._edge_spread = shares * windows.spans + 0.5 / windows.view.camera.fy

    def solve(self) -> Array:
        """The boxes that fit best."""
        ray = self._windows.rays(self._outline)
        reach = self._windows.reach(self._outline, self._sizes) / np.linalg.norm(ray, axis=1)
        states = self._states(
            np.column_stack([self._windows.eye + ray * reach[:, None], self._sizes, self._yaws])
        )
        for _ in range(_STEPS):
            information, gradient = self._linearised(states)
            step = np.linalg.solve(information, gradient[..., None])[..., 0]
            states -= step / np.maximum(abs(step / _LONGEST_STEP).max(axis=1, keepdims=True), 1)
        return self._boxes(states)

    def covariances(self, boxes: Array) -> Array:
        """7x7 for each of these boxes."""
        states = self._states(boxes)
        nudged = self._boxes(states[:, None] + _NUDGES)
        slopes = (nudged[:, 1:] - nudged[:, :1]) / _NUDGE
        information, _ = self._linearised(states)
        # The errors come together, so the variance that they give one by one is too small.
        return (
            self._errors["covariance_scale"]
            * slopes.transpose(0, 2, 1)
            @ np.linalg.inv(information)
            @ slopes
        )

    def _linearised(self, states: Array) -> tuple[Array, Array]:
        nudged = states[:, None] + _NUDGES
        boxes = self._boxes(nudged)
        foot = boxes[..., Z] - boxes[..., HEIGHT] / 2 - self._windows.eye[2] - self._ground
        foot /= self._errors["ground"] + self._errors["ground_tilt"] * np.exp(states[:, :1])
        edge_misses = outlines(self._windows.view, boxes) - self._outline[:, None]
        size_misses = nudged[..., SIZE] - np.log(self._sizes)[:, None]
        yaw_misses = nudged[..., YAW] - self._yaws[:, None]
        misses = np.dstack(
            [
                edge_misses / self._edge_spread[:, None],
                size_misses @ self._size_whitening.T,
                yaw_misses / self._errors["yaw"],
                foot / np.hypot(1, foot[:, :1]),  # roads slope, so a large miss counts for little
            ]
        )
        slopes = (misses[:, 1:] - misses[:, :1]) / _NUDGE
        curvature = slopes @ slopes.transpose(0, 2, 1) + np.eye(7)
        gradient = (slopes @ misses[:, 0, :, None])[..., 0]
        return curvature, gradient

    def _states(self, boxes: Array) -> Array:
        places = polar(boxes[:, CENTRE] - self._windows.eye)
        return np.column_stack([places, np.log(boxes[:, SIZE]), boxes[:, YAW]])

    def _boxes(self, states: Array) -> Array:
        return np.concatenate(
            [self._windows.eye + cartesian(states), np.exp(states[..., 3:6]), states[..., 6:]],
            axis=-1,
        )
