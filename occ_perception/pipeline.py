"""One frame in, scored objects out.

The nodes, `run`, `annotate` and `bench` all go through here.
"""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from occ_perception.amodal.fit import Fit
from occ_perception.amodal.fitter import Fitter
from occ_perception.amodal.priors import Priors
from occ_perception.amodal.proposals import propose
from occ_perception.config import Settings
from occ_perception.data.classes import Catalogue
from occ_perception.data.frames import Frame
from occ_perception.data.objects import Object, best_views
from occ_perception.models.networks import Networks
from occ_perception.occlusion.scorer import Scorer
from occ_perception.profiles import resolve_profile
from occ_perception.result import Result
from occ_perception.scene.builder import SceneBuilder
from occ_perception.scene.sensed import SensedScene
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.tracking.tracker import Tracker
from occ_perception.warm_up import warm_up_frames

_log = logging.getLogger(__name__)
_SLOW_SECONDS = 4.0


class Pipeline:
    """Detects, fits, tracks and scores. Models load when a frame first needs them."""

    def __init__(self, settings: Settings | None = None, networks: Networks | None = None) -> None:
        self.settings = resolve_profile(settings or Settings())
        self.networks = networks or Networks(self.settings)
        self.priors = Priors(Catalogue(self.settings), self.settings.full_extent_boxes)
        self.fitter = Fitter(self.settings, self.priors)
        self.tracker = Tracker(self.settings, self.priors)
        self.scorer = Scorer(self.settings)
        self._scene_builder = SceneBuilder(self.settings)
        self._last: Result | None = None

    def process(self, frame: Frame, scored: bool = True) -> Result:
        """Frames of one drive must come in order.

        Unless `scored`, objects get no occlusion values.
        """
        # Networks: 2D boxes, and masks and depth where the settings ask for them.
        frame = self.networks(frame)

        # Scene: the whole sweep, the ground all round, and each camera's view of them.
        scene = self.build_scene(frame)

        self.tracker.predict(scene.frame)
        all_fits: list[Fit] = []
        # Propose: sensor by sensor, so that each finds the tracks that the one before has moved.
        for proposals in propose(scene, self.settings):
            proposals = self.tracker.guide(scene, proposals)

            # Fit: a whole shape for each proposal, hidden parts included.
            fits = self.fitter(scene, proposals)
            all_fits += fits

            # Track: one id, one size and a velocity for each object.
            self.tracker.update(fits)
        objects = self.tracker.report(scene)
        self.priors.learn(self.tracker.well_seen_cars())

        # Score: look at each whole shape, to see how much of it is hidden, and by what.
        if scored:
            return self.score(scene, objects, all_fits)
        return Result(objects, scene, self.settings, fits=all_fits)

    def build_scene(self, frame: Frame) -> SensedScene:
        """The second stage alone, for a frame that has its detections."""
        return self._scene_builder(frame, self.settings.max_range)

    def score(
        self, scene: SensedScene, objects: Sequence[Object], fits: Sequence[Fit] = ()
    ) -> Result:
        """The last stage alone, for objects that were tracked elsewhere."""
        by_camera = self.scorer(scene, objects)
        best = best_views(by_camera) if by_camera else list(objects)
        return Result(best, scene, self.settings, by_camera, fits)

    def __call__(self, frame: Frame) -> list[Object]:
        """Just the objects of `process`."""
        self._last = self.process(frame)
        return self._last.objects

    def results(self, frames: Iterable[Frame]) -> Iterator[Result]:
        """`process` for many frames. Each is read and detected while the one before is fitted."""
        detected = map(self.networks, frames)
        with ThreadPoolExecutor(1) as worker:
            coming = worker.submit(next, detected, None)
            is_warm = False
            while (frame := coming.result()) is not None:
                coming = worker.submit(next, detected, None)
                if not is_warm:
                    self.warm_up()
                    is_warm = True
                yield self.process(frame)

    def stream(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, list[Object]]]:
        """Just the frame and the objects of each of `results`."""
        for result in self.results(frames):
            self._last = result
            yield result.frame, result.objects

    def masks(self, view: int = 0) -> Array:
        """`Result.masks`, for the objects that a call or `stream` gave last."""
        if self._last is None:
            raise InputError("there is no frame to draw masks for; call the pipeline first")
        return self._last.masks(view)

    def retune(self, settings: Settings) -> None:
        """Take new values of the tunable settings, and keep the tracks."""
        self.settings = self.fitter.settings = self.tracker.settings = self.scorer.settings = (
            settings
        )

    def warm_up(self) -> None:
        """Compile all after the networks, or load it from the cache, before a real frame needs
        it."""
        message = "compiling the core for this machine, once; it takes a minute or two"
        notice = threading.Timer(_SLOW_SECONDS, _log.info, [message])
        notice.daemon = True
        notice.start()
        settings = self.settings.updated({"min_existence": 0, "ignore_masks": ()})
        spare = Pipeline(settings, Networks(settings, roles=()))
        for frame in warm_up_frames(with_depth=settings.profile != "lidar"):
            spare.process(frame)
        notice.cancel()
