"""One asset for a track: its class's shape, one grown from what was seen, or a mesh from an
image-to-3D model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh
from scipy import ndimage
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from occ_perception.annotation.meshes.anchors import Anchor
from occ_perception.annotation.meshes.rendering import (
    BACKGROUND,
    Asset,
    nearest_points,
    project,
    within,
)
from occ_perception.annotation.shapes.cost import deformed
from occ_perception.annotation.tracks.track import WholeTrack
from occ_perception.geometry.boxes import place
from occ_perception.geometry.columns import BOTTOM_RIGHT, LENGTH, TOP_LEFT
from occ_perception.geometry.shapes import LOWER_PLANES, Shape
from occ_perception.geometry.transforms import apply, inverse
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.optional import first_line

MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".ply")
_POINTS = 30_000
_CELLS = 28
_ROOM = 1.1
"""A grown asset may be so many times as large as the box that it starts from."""
_MOST_DEFORMATION = 2.5


def own_box(track: WholeTrack) -> Array:
    """A track's box in its own frame."""
    return np.array([0, 0, 0, *track.size, 0])


def own_points(track: WholeTrack) -> Array:
    """The returns of all its frames, in its own frame."""
    return np.vstack(
        [
            apply(inverse(track.output_from_object(index)), observation.points)
            for index, observation in track.observations.items()
        ]
    )


def class_asset(track: WholeTrack, shape: Shape, anchors: Sequence[Anchor]) -> Asset:
    """The shape as the fit deformed it, textured from the anchors.

    Each side lends its colours to the other.
    """
    shape = deformed(shape, track.deformation.clip(-_MOST_DEFORMATION, _MOST_DEFORMATION))
    parts = [trimesh.convex.convex_hull(vertices * track.size) for vertices in shape.vertices]
    points = (
        trimesh.sample.sample_surface(trimesh.util.concatenate(parts), _POINTS, seed=0)[0]
        / track.size
    )
    heights = points @ shape.planes[:, :3].T - shape.planes[:, 3]
    buried = (
        np.maximum(heights[:, :LOWER_PLANES].max(axis=1), heights[:, LOWER_PLANES:].max(axis=1))
        < 1e-6
    )
    points = points[~buried & (points[:, 1] > 0)]
    points = np.vstack([points, points * (1, -1, 1)])
    colours, known = _colours(points, own_box(track), track, anchors)
    mirrored = np.roll(np.arange(len(points)), len(points) // 2)
    colours = np.where(known[:, None], colours, colours[mirrored])
    return Asset(points, _filled(points, colours, known | known[mirrored]), track.size)


def grown_asset(track: WholeTrack, anchors: Sequence[Anchor]) -> tuple[Asset, Array]:
    """For a class with no shape: what no silhouette or ray rules out, close to the returns.

    Also gives its box.
    """
    room = own_box(track) * _ROOM
    points = own_points(track)
    room[2] = (room[5] - track.size[2]) / 2
    cells = place((np.indices((_CELLS,) * 3).reshape(3, -1).T + 0.5) / _CELLS - 0.5, room)
    solid = np.ones(len(cells), bool)
    step = room[3:6] / _CELLS
    for anchor in anchors:
        seen = track.observations[anchor.frame].image
        assert seen is not None
        whole = project(apply(track.output_from_object(anchor.frame), cells), seen.projection)[0]
        shown = ((whole >= 0) & (whole < seen.image_size)).all(axis=1)
        beyond = np.hstack([whole < seen.box2d[TOP_LEFT], whole > seen.box2d[BOTTOM_RIGHT]])
        hidden = (beyond & (seen.open_sides < 2)).any(axis=1)
        mask = cv2.dilate(anchor.mask.view("u1"), np.ones((3, 3), np.uint8)) > 0
        solid &= within(project(cells, anchor.seen_from(track)[0])[0], mask) | ~shown | hidden
    near = points[(abs(points - room[:3]) < room[3:6] / 2).all(axis=1)]
    if len(near):
        across = max(np.ptp(near[:, :2], axis=0).max(), 0.2)
        gaps = cKDTree(near[:, :2]).query(cells[:, :2])[0]
        solid &= (gaps < 0.7 * across) & ~_crossed(track, room).ravel()
        solid[
            np.ravel_multi_index(
                ((near - room[:3]) / step + _CELLS / 2).astype(int).T, (_CELLS,) * 3, "clip"
            )
        ] = True
    grid = ndimage.binary_closing(np.pad(solid.reshape((_CELLS,) * 3), 1))[1:-1, 1:-1, 1:-1]
    pieces, count = ndimage.label(grid)
    grid = pieces == 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax() if count else ~grid
    skin = cells[(grid & ~ndimage.binary_erosion(grid)).ravel()]
    jitter = step * np.random.default_rng(0).uniform(-0.5, 0.5, (_POINTS, 3))
    skin = np.resize(skin, (_POINTS, 3)) + jitter
    low, high = np.quantile(skin, (0.01, 0.99), axis=0)
    low[2] = room[2] - room[5] / 2
    box = np.array([*(low + high) / 2, *(high - low), 0])
    unit = ((skin - low) / (high - low) - 0.5).clip(-0.5, 0.5)
    return Asset(unit, _filled(unit, *_colours(unit, box, track, anchors)), high - low), box


def _crossed(track: WholeTrack, room: Array) -> Array:
    """The cells that rays went through."""
    crossed = np.zeros((_CELLS,) * 3, bool)
    radius = np.linalg.norm(room[3:6]) / 2
    for index, observation in track.observations.items():
        if track.moving and index not in track.fits:
            continue
        origin, ends = (
            apply(inverse(track.output_from_object(index)), p)
            for p in (observation.origin, observation.ends)
        )
        lengths = np.linalg.norm(ends - origin, axis=1, keepdims=True)
        steps = np.linalg.norm(origin) + np.linspace(-radius, radius, 2 * _CELLS)
        on_rays = origin + (ends - origin)[:, None] * (steps / lengths)[..., None]
        along = on_rays[steps < lengths - 0.15]
        cells = np.floor(((along - room[:3]) / room[3:6] + 0.5) * _CELLS).astype(int)
        crossed[tuple(cells[((cells >= 0) & (cells < _CELLS)).all(axis=1)].T)] = True
    return crossed


def _colours(
    points: Array, box: Array, track: WholeTrack, anchors: Sequence[Anchor]
) -> tuple[Array, Array]:
    """Each point's colour in the best anchor that shows it, and which points have one."""
    colours = np.full(points.shape, BACKGROUND, np.uint8)
    known = np.zeros(len(points), bool)
    for anchor in anchors:
        projection = anchor.seen_from(track)[0]
        pixels, depths = project(place(points, box), projection)
        rows = np.flatnonzero(within(pixels, anchor.mask) & ~known)
        places = tuple(pixels[rows].round().astype(int).T[::-1])
        frontmost = nearest_points(points, box, projection, len(anchor.mask))[places]
        front = depths[rows] < depths[frontmost] + 0.06 * box[LENGTH]
        colours[rows[front]] = anchor.image[places][front]
        known[rows[front]] = True
    return colours, known


def _filled(points: Array, colours: Array, known: Array) -> Array:
    """What no image shows takes the nearest known colour."""
    if known.any():
        sources = np.flatnonzero(known)[:: 1 + known.sum() // 500]
        colours[~known] = colours[sources[cKDTree(points[sources]).query(points[~known])[1]]]
    return colours


def find_mesh(stem: Path) -> Path | None:
    """STEM with any mesh suffix, in any case."""
    found = [
        path
        for path in sorted(stem.parent.glob("*"))
        if path.stem == stem.name and path.suffix.lower() in MESH_SUFFIXES
    ]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1].name} are meshes of the same track; keep one")
    return found[0] if found else None


def read_mesh(path: Path) -> list[Asset]:
    """A mesh or a coloured point cloud in any unit, in each of the 24 ways that its tightest box
    can stand."""
    try:
        parts = trimesh.load_scene(path, file_type=path.suffix[1:].lower()).dump()
        area = sum(part.area for part in parts if isinstance(part, trimesh.Trimesh))
        points, colours = map(
            np.vstack, zip(*(_surface(part, area) for part in parts), strict=True)
        )
        points = (points - points.mean(axis=0)) / np.ptp(points, axis=0).max()
        turn, extents = trimesh.bounds.oriented_bounds(points)
    except Exception as error:  # A damaged file raises whatever its first reader does.
        raise InputError(
            f"cannot read the mesh {path} ({first_line(error)}); make it again, or remove it"
        ) from error
    points = apply(turn, points) if extents.prod() < 0.9 * np.ptp(points, axis=0).prod() else points
    size = np.ptp(points, axis=0)
    if not size.min() > 1e-3:
        raise InputError(f"the mesh {path} is flat; make it again, or remove it")
    unit = (points - points.min(axis=0)) / size - 0.5
    turns = Rotation.create_group("O").as_matrix().round()
    return [Asset(unit @ turn.T, colours, abs(turn) @ size) for turn in turns]


def _surface(part: Any, area: float) -> tuple[Array, Array]:
    """Coloured points, as many as the part's share of the area."""
    if isinstance(part, trimesh.PointCloud):
        rows = slice(None, None, 1 + len(part.vertices) // _POINTS)
        colours = part.colors if len(part.colors) else np.full(part.vertices.shape, BACKGROUND)
        return np.array(part.vertices[rows]), np.array(colours[rows, :3], np.uint8)
    material = getattr(part.visual, "material", None)
    count = 1 + int(_POINTS * part.area / area)
    if isinstance(material, trimesh.visual.material.PBRMaterial):
        part.visual.material = material = material.to_simple()
    textured = material is not None and material.image is not None and part.visual.uv is not None
    points, faces, *sampled = trimesh.sample.sample_surface(
        part, count, sample_color=textured, seed=0
    )
    if not textured:
        sampled = [
            part.visual.face_colors[faces]
            if material is None
            else np.tile(material.main_color, (count, 1))
        ]
    return np.array(points), np.array(sampled[0][:, :3], np.uint8)


def save_asset(asset: Asset, size: Array, path: Path) -> None:
    """As a coloured point cloud in metres, x forward and z up."""
    path.parent.mkdir(parents=True, exist_ok=True)
    trimesh.PointCloud(asset.points * size, asset.colours).export(path)
