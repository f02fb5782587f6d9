"""Textured triangles, and the few forms that everything is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from occ_perception.geometry.columns import XY, Z
from occ_perception.simulation.world.paint import circle
from occ_perception.support.arrays import Array

_QUAD = np.array([[0, 1, 2], [0, 2, 3]])
_UNIT_SQUARE = np.array([(0.0, 1), (1, 1), (1, 0), (0, 0)])


@dataclass(frozen=True)
class Mesh:
    """Triangles that share a texture. Both sides of each are drawn."""

    corners: Array
    """N x 3 x 3."""
    normals: Array
    """N x 3 x 3, of any length."""
    uv: Array
    """N x 3 x 2. The texture repeats beyond 0 and 1."""
    texture: Array


def facets(corners: Array, texture: Array, uv: Array | None = None) -> Mesh:
    """Flat triangles."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return Mesh(
        corners,
        normals[:, None].repeat(3, axis=1),
        np.zeros((len(corners), 3, 2)) if uv is None else uv,
        texture,
    )


def quad(corners: ArrayLike, texture: Array, repeats: tuple[float, float] = (1, 1)) -> Mesh:
    """A flat face, from the texture's lower left corner and anticlockwise."""
    return facets(np.asarray(corners, float)[_QUAD], texture, _UNIT_SQUARE[_QUAD] * repeats)


def block(
    low: Sequence[float],
    high: Sequence[float],
    texture: Array,
    tile: tuple[float, float] | None = None,
) -> list[Mesh]:
    """An upright box. The texture covers each face once, or repeats in tiles of that width and
    height."""
    (x0, y0, z0), (x1, y1, z1) = low, high
    plan = [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]
    faces = [
        [(*a, z0), (*b, z0), (*b, z1), (*a, z1)]
        for a, b in zip(plan, plan[1:] + plan[:1], strict=True)
    ]
    faces += [[(*corner, z) for corner in plan] for z in (z0, z1)]
    sides = [(x1 - x0, z1 - z0), (y1 - y0, z1 - z0)] * 2 + [(x1 - x0, y1 - y0)] * 2
    repeats = [(max(round(w / tile[0]), 1), h / tile[1]) if tile else (1, 1) for w, h in sides]
    return [quad(face, texture, repeat) for face, repeat in zip(faces, repeats, strict=True)]


def loft(rings: Array, texture: Array) -> Mesh:
    """A smooth skin over closed rings of points.

    The texture runs round each ring, and down from the first to the last.
    """
    count, around = rings.shape[:2]
    indices, uv = _grid(count, around)
    steps = np.arange(count)
    along = rings[np.minimum(steps + 1, count - 1)] - rings[np.maximum(steps - 1, 0)]
    normals = np.cross(np.roll(rings, -1, axis=1) - np.roll(rings, 1, axis=1), along)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-20
    return Mesh(rings.reshape(-1, 3)[indices], normals.reshape(-1, 3)[indices], uv, texture)


def tube(path: ArrayLike, radii: ArrayLike, texture: Array, sides: int = 8) -> Mesh:
    """A skin round a path, with a radius at each point, or two: across the path in the x-z plane,
    and along y."""
    points = np.asarray(path, float)
    sizes = np.asarray(radii, float)
    sizes = np.broadcast_to(sizes[:, None] if sizes.ndim == 1 else sizes, (len(points), 2))
    tangent = np.concatenate([points[1:], points[-1:]]) - np.concatenate([points[:1], points[:-1]])
    first = np.stack([tangent[:, 2] + 1e-9, np.zeros(len(points)), -tangent[:, 0]], axis=1)
    axes = np.stack([first, np.cross(tangent, first)], axis=1)
    axes *= sizes[..., None] / np.linalg.norm(axes, axis=-1, keepdims=True)
    return loft(points[:, None] + circle(sides) @ axes, texture)


def ellipsoid(centre: ArrayLike, radii: ArrayLike, texture: Array, sides: int = 8) -> Mesh:
    """The texture's top is at the top, and its middle faces +x."""
    latitude = np.linspace(0.02, np.pi - 0.02, sides // 2 + 3)[:, None, None]
    rings = np.concatenate(
        [-np.sin(latitude) * circle(sides), np.cos(latitude).repeat(sides, axis=1)], axis=-1
    )
    return loft(rings * np.asarray(radii) + np.asarray(centre), texture)


def wheel(centre: ArrayLike, section: ArrayLike, texture: Array, sides: int = 20) -> Mesh:
    """A form turned about the y axis from (radius, y) points.

    The texture is its view from the side.
    """
    radius, y = np.asarray(section, float).T
    disc = radius[:, None, None] * circle(sides)
    mesh = loft(
        np.stack([disc[..., 0], y[:, None].repeat(sides, axis=1), disc[..., 1]], axis=-1), texture
    )
    return replace(
        mesh,
        corners=mesh.corners + np.asarray(centre),
        uv=0.5 + mesh.corners[..., ::2] / (2.02 * radius.max()),
    )


def bounds(meshes: Sequence[Mesh]) -> tuple[Array, Array]:
    """The lowest and the highest x, y and z."""
    points = np.ascontiguousarray(
        np.concatenate([mesh.corners for mesh in meshes]).reshape(-1, 3).T
    )
    return points.min(axis=1), points.max(axis=1)


def stretched(meshes: Sequence[Mesh], scale: ArrayLike, shift: ArrayLike = 0.0) -> list[Mesh]:
    """Shifted, then scaled about the origin."""
    factor, offset = np.asarray(scale), np.asarray(shift)
    return [
        replace(mesh, corners=(mesh.corners + offset) * factor, normals=mesh.normals / factor)
        for mesh in meshes
    ]


def fitted(meshes: Sequence[Mesh], size: Sequence[float]) -> list[Mesh]:
    """Stretched to fill exactly a box of this size that stands on the origin."""
    low, high = bounds(meshes)
    foot = np.append((low + high)[XY] / 2, low[Z])
    return stretched(meshes, size / np.maximum(high - low, 1e-9), -foot)


@cache
def _grid(count: int, around: int) -> tuple[Array, Array]:
    """The triangles of a loft as indices of its points, and their texture coordinates."""
    cells = np.stack(
        np.meshgrid(np.arange(count - 1), np.arange(around), indexing="ij"), axis=-1
    ).reshape(-1, 1, 1, 2)
    ring, step = np.moveaxis((cells + _UNIT_SQUARE.astype(int)[_QUAD]).reshape(-1, 3, 2), -1, 0)
    return ring * around + step % around, np.stack([step / around, ring / (count - 1)], axis=-1)
