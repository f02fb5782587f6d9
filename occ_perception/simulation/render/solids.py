"""Meshes packed into flat arrays that rays can be cast at."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from occ_perception.geometry.transforms import from_euler
from occ_perception.simulation.render.tree import COUNT, FIRST, build_tree
from occ_perception.simulation.world.meshes import Mesh
from occ_perception.support.arrays import Array

_LEAF_TRIANGLES = 4


class Solid(NamedTuple):
    """One thing, or a whole scene."""

    bounds: Array
    links: Array
    """The nodes of a tree over the triangles."""
    corners: Array
    normals: Array
    uv: Array
    sheets: Array
    """For each triangle, its texture's first texel, width and height."""
    texels: Array


def pack(meshes: Sequence[Mesh], yaw: float = 0.0) -> Solid:
    """The meshes as one solid, turned about z."""
    textures = {id(mesh.texture): mesh.texture for mesh in meshes}
    counts = [texture.size // 4 for texture in textures.values()]
    starts = dict(zip(textures, np.cumsum([0, *counts]), strict=False))
    sheets = np.array(
        [(starts[id(mesh.texture)], *mesh.texture.shape[1::-1]) for mesh in meshes], np.int32
    )
    turn = from_euler(0, 0, yaw)[:3, :3].T

    def turned(name: str) -> Array:
        vectors = np.concatenate([getattr(mesh, name) for mesh in meshes]).reshape(-1, 3)
        return (vectors @ turn).astype(np.float32).reshape(-1, 3, 3)

    corners, normals = turned("corners"), turned("normals")
    a, b, c = corners.swapaxes(0, 1)
    boxes = np.hstack([np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)])
    bounds, links, order = build_tree(boxes, _LEAF_TRIANGLES)
    uv = np.concatenate([mesh.uv for mesh in meshes], dtype=np.float32)
    sheets = sheets.repeat([len(mesh.corners) for mesh in meshes], axis=0)
    texels = np.concatenate([texture.reshape(-1, 4) for texture in textures.values()])
    return Solid(bounds, links, corners[order], normals[order], uv[order], sheets[order], texels)


def join(solids: Sequence[Solid], places: Array) -> tuple[Solid, Array, Array]:
    """One solid of them all, each moved to its place; then each one's root node in it, and each
    triangle's owner."""
    shifts = np.tile(places, 2).astype(np.float32)
    top_bounds, top_links, order = build_tree(
        np.array([solid.bounds[0] for solid in solids]) + shifts, 1
    )
    top = Solid(top_bounds, top_links, *(array[:0] for array in solids[0][2:]))
    whole = Solid(*(np.concatenate(arrays) for arrays in zip(top, *solids, strict=True)))
    counts = np.array(
        [(len(solid.links), len(solid.corners), len(solid.texels)) for solid in (top, *solids)]
    )
    starts = counts.cumsum(axis=0)
    for (node, triangle, texel), (node_end, triangle_end, _), shift in zip(
        starts, starts[1:], shifts, strict=False
    ):
        links = whole.links[node:node_end]
        links[:, FIRST] += np.where(links[:, COUNT] > 0, triangle, node)
        whole.bounds[node:node_end] += shift
        whole.corners[triangle:triangle_end].reshape(-1, 9)[:] += np.tile(shift[:3], 3)
        whole.sheets[triangle:triangle_end, 0] += texel
    roots = starts[:-1, 0]
    leaves = np.flatnonzero(top_links[:, COUNT])
    whole.links[leaves] = whole.links[roots[order[top_links[leaves, FIRST]]]]
    return whole, roots, np.arange(len(solids), dtype=np.int32).repeat(counts[1:, 1])
