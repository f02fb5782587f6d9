"""Give a track its asset, and lay that on what was seen."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from occ_perception.amodal.priors import Prior, likeliest
from occ_perception.annotation.meshes.anchors import Anchor
from occ_perception.annotation.meshes.assets import class_asset, grown_asset, own_box, own_points
from occ_perception.annotation.meshes.matching import Matcher, Matches
from occ_perception.annotation.meshes.rendering import Asset
from occ_perception.annotation.meshes.similarity import (
    ScalePrior,
    align_closest,
    align_matches,
    match_cost,
    uncontradicted,
)
from occ_perception.annotation.shapes.cost import MODES
from occ_perception.annotation.shapes.fitting import ShapeModel, fit_shape
from occ_perception.annotation.shapes.observation import some
from occ_perception.annotation.tracks.refiner import TrackRefiner
from occ_perception.annotation.tracks.track import WholeTrack
from occ_perception.geometry.columns import SIZE
from occ_perception.geometry.shapes import Shape
from occ_perception.models.features import Features
from occ_perception.support.arrays import Array

_FEWEST_MATCHES = 6
_MOST_RETURNS = 400
_RENDERED = 6
"""So many of a mesh's 24 attitudes, the best by geometry, are compared with the image."""
_PROPORTION_ERROR = 0.03
_POOR_MESH = 0.6
"""A mesh is set aside if it has under this share of the returns on its surface that the built-in
asset has."""


class Aligner:
    """Stages two and three of the paper.

    `features` loads the feature network when it is first needed.
    """

    def __init__(self, labeller: TrackRefiner, features: Callable[[], Features]) -> None:
        self._refiner = labeller
        self._features = features
        self._method = labeller.method

    def __call__(
        self, track: WholeTrack, anchors: Sequence[Anchor], attitudes: Sequence[Asset] = ()
    ) -> Asset:
        """The track's asset, which may move and resize it.

        `attitudes` are those of a mesh that was made for it.
        """
        anchors = [anchor.scaled() for anchor in anchors]
        model = self._refiner.model(track)
        if track.has_shape:
            asset = class_asset(
                track, model.shapes[likeliest(model.prior, own_box(track))[0]], anchors
            )
        else:
            asset, box = grown_asset(track, anchors)
            self._refiner.place(track, box)
        if track.sparse:
            return asset
        returns = some(own_points(track), _MOST_RETURNS)
        prior = self._scale_prior(track, model)
        if attitudes:
            mesh, box, share = self._upright(track, anchors[0], attitudes, returns, prior)
            if share > _POOR_MESH * align_closest(asset, returns, own_box(track), prior)[1]:
                track.deformation = np.zeros(MODES)
                starts = self._by_matches(track, mesh, box, anchors, prior)[0], box
                aligned = (align_closest(mesh, returns, start, prior) for start in starts)
                box, _ = max(aligned, key=lambda pair: pair[1])
                if model.prior.vehicle:
                    self._refine(track, _mesh_model(mesh, model, prior), np.array([box]), None)
                else:
                    self._refiner.place(track, box)
                return mesh
            track.doubts.add("its mesh does not fit, and was not used")
        if self._method.correspondence == "dense":
            box, matches = self._by_matches(track, asset, own_box(track), anchors, prior)
            self._refine(track, model, np.array([box, own_box(track)]), matches)
        elif self._method.correspondence == "icp":
            self._refine(
                track,
                model,
                np.array([align_closest(asset, returns, own_box(track), prior)[0], own_box(track)]),
                None,
            )
        return asset

    def _scale_prior(self, track: WholeTrack, model: ShapeModel) -> ScalePrior:
        """With no class size, only what was seen."""
        variant = likeliest(model.prior, own_box(track))[0]
        strength = self._refiner.settings.size_prior_strength
        spread = float(np.sqrt(np.linalg.inv(model.prior.precisions[variant]).mean()))
        volume = np.exp(model.prior.means[variant].sum()) if track.has_shape else track.size.prod()
        return ScalePrior(float(volume), spread, strength)

    def _upright(
        self,
        track: WholeTrack,
        anchor: Anchor,
        attitudes: Sequence[Asset],
        returns: Array,
        prior: ScalePrior,
    ) -> tuple[Asset, Array, float]:
        """The attitude that suits the track's box, the returns and the image; its box; and its
        share of the returns."""
        options = []
        for asset in attitudes:
            ratios = np.log(track.size / asset.size)
            size = asset.size * np.exp(np.median(ratios))
            start = np.array([0, 0, (size[2] - track.size[2]) / 2, *size, 0])
            box, share = align_closest(asset, some(returns, _MOST_RETURNS // 3), start, prior)
            misfit = np.abs(np.log(box[SIZE] / track.size)) @ (0.1, 0.1, 0.4)
            options.append((share - misfit, asset, box, share))
        matcher = Matcher(self._features(), anchor, track)
        options = sorted(options, key=lambda option: -option[0])
        return max(options[:_RENDERED], key=lambda option: option[0] + matcher(*option[1:3])[1])[1:]

    def _by_matches(
        self,
        track: WholeTrack,
        asset: Asset,
        box: Array,
        anchors: Sequence[Anchor],
        prior: ScalePrior,
    ) -> tuple[Array, Matches]:
        """One alignment from the matches of every anchor, and those of them that the box from
        geometry allows."""
        found = [Matcher(self._features(), anchor, track)(asset, box)[0] for anchor in anchors]
        matches = Matches(*map(np.vstack, zip(*found, strict=True)))
        kept = uncontradicted(matches, box)
        if 2 * len(kept.unit) < len(matches.unit):
            track.doubts.add("geometry contradicts its image matches")
        used = kept if self._method.refine else matches
        return align_matches(used, asset.size, prior) if len(
            used.unit
        ) >= _FEWEST_MATCHES else box, kept

    def _refine(
        self, track: WholeTrack, model: ShapeModel, starts: Array, matches: Matches | None
    ) -> None:
        penalty = None if matches is None else partial(match_cost, matches)
        self._refiner.place(
            track, fit_shape(track, model, starts, penalty) if self._method.refine else starts[0]
        )


def _mesh_model(mesh: Asset, model: ShapeModel, scale: ScalePrior) -> ShapeModel:
    """The mesh's proportions hold at any lambda, and its scale as firmly as lambda says."""
    shape = replace(Shape.around(mesh.points), clearance=model.shapes[0].clearance)
    means = np.log(mesh.size) + np.log(scale.volume / mesh.size.prod()) / 3
    covariance = _PROPORTION_ERROR**2 * np.eye(3) + scale.spread**2 / max(scale.strength, 1e-3)
    planes, outlines = (
        np.array([part.T], np.float32, order="C") for part in (shape.planes, shape.outline)
    )
    prior = Prior(
        means[None],
        np.linalg.inv(covariance)[None],
        np.zeros(1),
        planes,
        outlines,
        model.prior.vehicle,
    )
    live = model.terms.live._replace(size=1.0, inset=0.4 * model.terms.live.inset)
    return ShapeModel(prior, (shape,), model.terms._replace(live=live), model.given_boxes)
