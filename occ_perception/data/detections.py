"""What a 2D detector found in one image."""

from dataclasses import dataclass, field

import numpy as np

from occ_perception.support.arrays import Array


@dataclass(frozen=True)
class Detections:
    """Parallel arrays, a row for each object.

    Boxes are x1, y1, x2, y2 in pixels. They are held as float32, so that the centre and size in a
    message give back exactly the same box.
    """

    boxes: Array = field(default_factory=lambda: np.zeros((0, 4)))
    scores: Array = field(default_factory=lambda: np.zeros(0))
    classes: tuple[str, ...] = ()
    masks: Array | None = None
    """A model's masks as one uint16 image: the row + 1, and 0 for the background."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "boxes", np.asarray(self.boxes, np.float32).reshape(-1, 4))
        object.__setattr__(self, "scores", np.asarray(self.scores, np.float64))
        object.__setattr__(self, "classes", tuple(self.classes))
        if not len(self.boxes) == len(self.scores) == len(self.classes):
            raise ValueError("boxes, scores and classes need one entry for each detection")

    def __getitem__(self, rows: Array) -> "Detections":
        """Some of the rows, without masks."""
        classes = tuple(self.classes[row] for row in rows)
        return Detections(self.boxes[rows], self.scores[rows], classes)

    def __len__(self) -> int:
        return len(self.classes)
