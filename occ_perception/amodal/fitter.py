"""Fit a whole shape to each proposal, from near to far, so that each object keeps its own
returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from occ_perception.amodal.confidence import FitFeatures, existence_of, tightness_of
from occ_perception.amodal.cost import Problem
from occ_perception.amodal.evidence import DEPTH_BINS
from occ_perception.amodal.fit import Fit
from occ_perception.amodal.optimise import random_table, table_for
from occ_perception.amodal.priors import Priors
from occ_perception.amodal.proposals import SURE
from occ_perception.amodal.search import Checks, SearchPlan, Solution, search
from occ_perception.amodal.terms import NEIGHBOUR_COLUMNS, edges_of
from occ_perception.amodal.weights import LIGHT, PLAIN, THOROUGH, Effort, Weights, weights_for
from occ_perception.config import Settings
from occ_perception.data.proposals import ImageBox, Proposal
from occ_perception.fitted import FITTED
from occ_perception.geometry.boxes import wrap_angle
from occ_perception.geometry.columns import BOTTOM, BOX_COLUMNS, LENGTH, SIZE, TOP, WIDTH, YAW
from occ_perception.geometry.projection import image_boxes
from occ_perception.geometry.solids import SOLID_SHAPE
from occ_perception.scene.body import body_beside, is_shaped_like_bonnet
from occ_perception.scene.range_sources import NO_RANGE, RangeSource
from occ_perception.scene.sensed import CameraScene, Ranges, SensedScene
from occ_perception.support.arrays import Array

_PEOPLE = ("pedestrian", "cyclist")
_SURE_PERSON = 0.7
_UNSUPPORTED_WIDENING = 4
"""The covariance of a sure person whom the fit does not support grows by up to so many times."""
_LOOSE_SCORE = 0.3
"""The share of its score that an object keeps if its box is surely off."""
_SOLID = 0.6
"""Vehicles that are this likely to exist keep other boxes out of their place."""
_SURE_YAW = 0.07
_SMALL = 0.028
"""Radians: an image box less tall than this gets the light search."""
_THOROUGH_FITS = 8
"""So many of a sensor's new objects get the thorough search, which bounds a crowded frame's
time."""
_FEW_POINTS = 15
_LARGEST_VAN = (6.2, 2.3, 2.7)
_SHAPE_ERROR = np.diag(np.array([0.035, 0.035, 0.02, 0.04, 0.025, 0.025, 0.01]) ** 2)
"""No real object is exactly its class's shape."""
_GUESS_MARGIN = 0.5
"""Metres around a 3D guess in which the object's returns may lie."""
_GUESS_EDGE = 1.0
"""The error of the image box that stands in for a guess: its edges say next to nothing."""


@dataclass(frozen=True)
class _Target:
    """A proposal, and the view of the scene in which it is fitted."""

    proposal: Proposal
    camera: CameraScene
    image_box: ImageBox
    ranges: Ranges


class _Placed:
    """What the nearer objects of one sensor's proposals have taken."""

    def __init__(self, count: int) -> None:
        self.image_boxes = np.zeros((0, 4))
        self.claims: dict[Ranges, Array] = {}
        self.new_objects = 0
        self._vehicles = np.zeros((count, NEIGHBOUR_COLUMNS))
        self._vehicle_count = 0

    @property
    def vehicles(self) -> Array:
        return self._vehicles[: self._vehicle_count]

    def claims_of(self, ranges: Ranges) -> Array:
        if ranges not in self.claims:
            self.claims[ranges] = np.zeros(len(ranges.seen.returns), bool)
        return self.claims[ranges]

    def add_vehicle(self, solution: Solution) -> None:
        yaw = solution.box[YAW]
        is_unsure = solution.covariance[YAW, YAW] > _SURE_YAW**2
        self._vehicles[self._vehicle_count] = *solution.box, math.cos(yaw), math.sin(yaw), is_unsure
        self._vehicle_count += 1


class Fitter:
    """Turns proposals into amodal 3D boxes."""

    def __init__(self, settings: Settings, priors: Priors, seed: int = 0) -> None:
        self.settings = settings
        self._priors = priors
        self._catalogue = priors.catalogue
        self._table = random_table(seed)
        self._weights: dict[tuple[RangeSource, bool, bool, float], Weights] = {}

    def __call__(self, scene: SensedScene, proposals: Sequence[Proposal]) -> list[Fit]:
        """A fit for each of one sensor's proposals."""
        placed = _Placed(len(proposals))
        fits = []
        for proposal in proposals:
            target = _target(scene, proposal)
            effort = _effort(target, placed)
            fits.append(self._from_box_model(target) or self._fit(scene, target, placed, effort))
            if proposal.image_box is not None:
                placed.image_boxes = np.vstack([placed.image_boxes, proposal.image_box.box])
        return fits

    def _fit(self, scene: SensedScene, target: _Target, placed: _Placed, effort: Effort) -> Fit:
        proposal, ranges = target.proposal, target.ranges
        plan = self._plan(target, placed, effort)

        def solve(label: str, claims: Array) -> Solution:
            problem = self._problem(scene, target, label, placed.vehicles)
            solution = search(ranges.seen, claims, problem, plan)
            solution.box[YAW] = wrap_angle(solution.box[YAW])
            return solution._replace(covariance=solution.covariance + _SHAPE_ERROR)

        # From behind, a detector often sees the rider and not the bicycle.
        may_ride = proposal.label == "pedestrian" and proposal.score > SURE
        may_ride = may_ride and ranges.source.shows_shape and not proposal.is_trusted
        riders_claims = placed.claims_of(ranges).copy() if may_ride else None
        label = proposal.label
        solution = solve(label, placed.claims_of(ranges))
        if riders_claims is not None and solution.checks.points > _FEW_POINTS:
            rider = solve("cyclist", riders_claims)
            if _is_riding(solution.checks, rider.checks):
                label = "cyclist"
                solution = rider
                placed.claims[ranges] = riders_claims

        fit = self._judged(proposal, label, solution, ranges.source)
        if _is_own_bonnet(target, fit):
            return replace(fit, existence=0.0, score=0.0)
        if fit.kind.vehicle and fit.existence > _SOLID and fit.checks.stolen <= fit.checks.points:
            placed.add_vehicle(solution)
        return fit

    def _plan(self, target: _Target, placed: _Placed, effort: Effort) -> SearchPlan:
        proposal = target.proposal
        image_box = target.image_box
        view = target.camera.view
        nearer = placed.image_boxes
        if view.ignored is not None:
            nearer = np.vstack([nearer, body_beside(view, image_box.box)])
        guesses = [] if proposal.guess is None else [proposal.guess]
        return SearchPlan(
            guesses=np.array(guesses, float).reshape(-1, BOX_COLUMNS),
            earlier_points=proposal.earlier_points,
            nearer=nearer,
            is_amodal=image_box.is_amodal,
            table=table_for(self._table, image_box.box),
            effort=effort,
        )

    def _problem(
        self, scene: SensedScene, target: _Target, label: str, neighbours: Array
    ) -> Problem:
        seen = target.ranges.seen
        prior = self._priors[label]
        strength = self.settings.size_prior_strength
        kind = target.ranges.source, prior.vehicle, target.proposal.is_trusted, strength
        if kind not in self._weights:
            self._weights[kind] = weights_for(*kind)
        weights = self._weights[kind]
        if target.proposal.image_box is None:
            weights = weights._replace(edge=_GUESS_EDGE)
        return Problem(
            edges=edges_of(target.image_box.box, np.array([seen.width, seen.height]), weights),
            projection=seen.projection,
            camera=seen.centre,
            prior=prior,
            ground=scene.ground,
            neighbours=neighbours,
            weights=weights,
            foreground=np.empty(DEPTH_BINS),
            solid=np.zeros(SOLID_SHAPE, np.float32),
        )

    def _from_box_model(self, target: _Target) -> Fit | None:
        """Where the LiDAR sees nothing, a box model's answer takes the place of a search."""
        estimate = target.camera.view.estimates.get(target.image_box.row)
        if estimate is None or target.camera.is_scanned(target.image_box.box):
            return None
        box, covariance = estimate
        solution = Solution(
            box, covariance / FITTED.fit["covariance_scale"], Checks(), np.zeros((0, 3))
        )
        fit = self._judged(target.proposal, target.proposal.label, solution, NO_RANGE)
        return replace(fit, range_source="model")

    def _judged(
        self, proposal: Proposal, label: str, solution: Solution, source: RangeSource
    ) -> Fit:
        checks = solution.checks
        kind = self._catalogue[label]
        features = FitFeatures.of(proposal.score, checks, solution.covariance, kind.vehicle)
        existence = existence_of(features, checks, source)
        score = proposal.score if proposal.is_trusted else existence
        score *= _LOOSE_SCORE + (1 - _LOOSE_SCORE) * tightness_of(features)
        # The cost treats as separate many errors that come together, so its own variance is small.
        covariance = solution.covariance * FITTED.fit["covariance_scale"]
        certain = proposal.is_trusted
        if not proposal.is_trusted:
            is_van = checks.points > _FEW_POINTS and (solution.box[SIZE] < _LARGEST_VAN).all()
            if label == "truck" and is_van:
                kind = self._catalogue["car"]
            if kind.label in _PEOPLE and proposal.score >= _SURE_PERSON:
                certain = True
                covariance = covariance * (1 + _UNSUPPORTED_WIDENING * (1 - existence))
        return Fit(
            proposal=proposal,
            kind=kind,
            box=solution.box,
            covariance=covariance,
            source=source,
            range_source=source.reported_as if checks.points else "prior",
            existence=1.0 if certain else existence,
            score=score,
            certain=certain,
            checks=checks,
            features=features,
            points=solution.points,
        )


def _target(scene: SensedScene, proposal: Proposal) -> _Target:
    """A proposal with no image box is fitted in a view from the LiDAR, around its guess."""
    if proposal.image_box is not None:
        camera = scene.camera(proposal.image_box.camera)
        image_box = proposal.image_box
    else:
        region = np.array(proposal.guess, float)
        region[LENGTH : WIDTH + 1] += 2 * _GUESS_MARGIN
        camera = scene.looking_at(region)
        (bounds,), _ = image_boxes(region[None], camera.view.camera, camera.view.output_from_camera)
        whole_view = camera.view.camera.clip(np.array([[0, 0, np.inf, np.inf]]))[0]
        image_box = ImageBox(
            "", -1, whole_view if np.isnan(bounds).any() else bounds, is_amodal=True
        )
    return _Target(proposal, camera, image_box, camera.ranges_for(image_box.box))


def _effort(target: _Target, placed: _Placed) -> Effort:
    """Only new objects that are likely and large enough are worth more than the light search."""
    proposal = target.proposal
    box2d = target.image_box.box
    is_large = box2d[BOTTOM] - box2d[TOP] > _SMALL * target.camera.view.camera.fy
    is_tracked = proposal.image_box is not None and proposal.guess is not None
    if is_tracked or not is_large or not (proposal.is_trusted or proposal.score > SURE):
        return LIGHT
    placed.new_objects += 1
    return THOROUGH if placed.new_objects <= _THOROUGH_FITS else PLAIN


def _is_own_bonnet(target: _Target, fit: Fit) -> bool:
    """Detectors take the robot's bonnet for a car. A real one so close would fit well."""
    if fit.certain or not fit.kind.vehicle or not fit.source.shows_shape:
        return False
    is_unsupported = fit.checks.gain < FITTED.fit["bonnet_gain"]
    return is_unsupported and is_shaped_like_bonnet(target.camera.view, target.image_box.box)


def _is_riding(walker: Checks, rider: Checks) -> bool:
    """A cyclist must fit much better, and not by taking in more points than wheels would add."""
    fits_better = rider.gain - walker.gain > FITTED.fit["riding_gain"]
    return fits_better and rider.points < FITTED.fit["wheel_points"] * walker.points + 3
