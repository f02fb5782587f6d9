"""Images with their LiDAR depths, as a depth network's examples."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from occ_perception.datasets.recording import Recording
from occ_perception.models.depth import PATCH, TEACHING_PIXELS
from occ_perception.models.recipe import fit_size, resize
from occ_perception.scene.camera_returns import DEPTH, U, V, project_returns
from occ_perception.scene.sweep import gather_sweep
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError

MAX_DEPTH = 80.0
_LEAST_RETURNS = 100
_HIDING_WINDOW = (3, 5)
_HIDING_RATIO = 1.25
_MOST_ZOOM = 1.3


@dataclass(frozen=True)
class Example:
    """An image at the network's size, and the returns in it."""

    image: Array
    places: Array
    """N x 2: x and y as shares of the image."""
    depths: Array

    def depth_map(self) -> Array:
        """The nearest return at each pixel; infinite where there is none."""
        height, width = self.image.shape[:2]
        columns, rows = (
            np.minimum(self.places * (width, height), (width - 1, height - 1)).astype(int).T
        )
        depth = np.full((height, width), np.inf, np.float32)
        np.minimum.at(depth, (rows, columns), self.depths)
        return depth

    def target(self) -> Array:
        """The depth map with 0 for unknown, less the returns that the LiDAR sees past an edge and
        the camera does not."""
        depth = self.depth_map()
        nearest = cv2.erode(depth, np.ones(_HIDING_WINDOW, np.uint8))
        return np.where(depth / _HIDING_RATIO < nearest, depth, 0)

    def varied(self, mirrored: bool, random: np.random.Generator | None) -> "Example":
        """Mirrored, and with `random` also recoloured and enlarged, which to a fixed lens is the
        same as nearer."""
        image, places, depths = self.image, self.places, self.depths
        if random is not None:
            zoom = random.uniform(1, _MOST_ZOOM)
            height, width = image.shape[:2]
            fixed = np.array([random.uniform(), 0.5])
            warp = np.column_stack([zoom * np.eye(2), (1 - zoom) * (fixed * (width, height) - 0.5)])
            tint = random.uniform(0.75, 1.25) * random.uniform(0.93, 1.07, 3)
            warped = cv2.warpAffine(image, warp, (width, height)) / 255
            gamma = random.uniform(0.7, 1.3)
            image = 255 * np.minimum(warped**gamma * tint, 1)
            places = fixed + (places - fixed) * zoom
            inside = ((places >= 0) & (places < 1)).all(axis=1)
            image = image.astype(np.uint8)
            places = places[inside]
            depths = depths[inside] / zoom
        if not mirrored:
            return Example(image, places, depths)
        return Example(image[:, ::-1].copy(), places * (-1, 1) + (1, 0), depths)


def read_examples(recording: Recording, most: int) -> list[Example]:
    """At `most` so many views, spread over the recording and in its order."""
    if not recording.lidars:
        raise InputError(
            "the recording has no LiDAR to teach depth from; give one with point clouds"
        )
    stride = -(-len(recording) * len(recording.cameras) // most)
    examples = list(islice(_examples(recording, stride), most))
    if len(examples) < 2:
        raise InputError(
            "fewer than two images have LiDAR returns in them; "
            "check the transforms, or record for longer"
        )
    return examples


def _examples(recording: Recording, stride: int) -> Iterator[Example]:
    for frame in islice(recording, 0, None, stride):
        sweep = gather_sweep(frame.scans, 2 * MAX_DEPTH)
        for view in frame.views:
            assert view.image is not None
            returns = project_returns(view, sweep)[0].returns
            places = (returns[:, [U, V]] + 0.5) / (view.camera.width, view.camera.height)
            kept = ((places >= 0) & (places < 1)).all(axis=1) & (returns[:, DEPTH] < MAX_DEPTH)
            if kept.sum() >= _LEAST_RETURNS:
                size = fit_size((view.camera.height, view.camera.width), TEACHING_PIXELS, PATCH)
                yield Example(resize(view.image, size), places[kept], returns[kept, DEPTH])
