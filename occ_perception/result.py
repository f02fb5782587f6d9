"""All that the pipeline found in one frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from occ_perception.amodal.fit import Fit
from occ_perception.amodal.proposals import unusable
from occ_perception.config import Settings
from occ_perception.data.frames import Frame, View
from occ_perception.data.objects import Object
from occ_perception.occlusion.scorer import Scorer
from occ_perception.scene.body import in_ego_box
from occ_perception.scene.sensed import SensedScene
from occ_perception.support.arrays import Array


@dataclass(frozen=True)
class Result:
    """`objects` is what most users want. The rest says how the pipeline came to it."""

    objects: list[Object]
    """Each as its best camera sees it."""
    scene: SensedScene
    settings: Settings
    by_camera: Mapping[str, Sequence[Object]] = field(default_factory=dict)
    """Every object as each camera sees it."""
    fits: Sequence[Fit] = ()
    """Of every proposal, whether or not it became an object."""

    @property
    def frame(self) -> Frame:
        """With what the networks added to it."""
        return self.scene.frame

    def masks(self, view: int = 0) -> Array:
        """The objects' visible pixels, from geometry: each holds its object's place in the list +
        1."""
        return Scorer(self.settings).masks(self.scene.cameras[view], self.objects)

    def occluding_points(self) -> list[Array]:
        """For each object, the returns that were found in front of it, as N x 3."""
        return Scorer(self.settings).occluding_points(self.scene, self.objects)

    def rejections(self, view: View) -> dict[int, str]:
        """The rows of a view's detections that gave no object, each with the reason."""
        reasons = unusable(view, self.settings)
        used = {item.detections.get(view.name) for item in self.objects}
        for fit in self.fits:
            if fit.camera != view.name or fit.row in used:
                continue
            if in_ego_box(self.frame, fit.box):
                reasons[fit.row] = "its 3D box is in ego_box"
            elif fit.existence < self.settings.min_existence:
                reasons[fit.row] = (
                    f"its existence, {fit.existence:.2f} with {fit.checks.points} returns, "
                    "is under min_existence"
                )
            else:
                reasons[fit.row] = "it duplicates another object"
        return reasons
