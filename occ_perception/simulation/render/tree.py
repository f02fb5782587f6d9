"""Build a bounding volume hierarchy.

Node 0 is the root. A node's bounds are its lowest, then its highest x, y and z. Its links are
FIRST, COUNT and AXIS: a leaf holds COUNT items from FIRST on, and a node with COUNT 0 has the
children FIRST and FIRST + 1, split along AXIS.
"""

import numpy as np

from occ_perception.geometry.columns import HEIGHT, LENGTH, WIDTH, X, Y, Z
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled, kernel

FIRST, COUNT, AXIS = range(3)
_CUTS = 4
"""A node is tried for a split between each of so many slices, on each axis."""
_HUGE = np.float32(1e30)


def build_tree(boxes: Array, leaf_size: int) -> tuple[Array, Array, Array]:
    """The nodes' bounds and links for N x 6 item boxes, and the order of the items that the leaves
    refer to."""
    bounds = np.empty((2 * len(boxes), 6), np.float32)
    links = np.zeros((2 * len(boxes), 3), np.int32)
    order = np.arange(len(boxes), dtype=np.int32)
    nodes = _grow(np.ascontiguousarray(boxes, np.float32), leaf_size, bounds, links, order)
    return bounds[:nodes], links[:nodes], order


@compiled
def _grow(boxes: Array, leaf_size: int, bounds: Array, links: Array, order: Array) -> int:
    links[0, COUNT] = len(boxes)
    node, nodes = 0, 1
    while node < nodes:
        first, count = links[node, FIRST], links[node, COUNT]
        _enclose(boxes, order, first, first + count, bounds, node)
        if count > leaf_size:
            least = np.inf
            best_axis = 0
            best_cut = -np.inf
            for axis in range(3):
                for step in range(1, _CUTS):
                    extent = bounds[node, axis + 3] - bounds[node, axis]
                    cut = bounds[node, axis] + extent * step / _CUTS
                    middle = _partition(boxes, order, first, first + count, axis, cut)
                    if first < middle < first + count:
                        cost = _enclose(boxes, order, first, middle, bounds, nodes) * (
                            middle - first
                        )
                        cost += _enclose(boxes, order, middle, first + count, bounds, nodes) * (
                            first + count - middle
                        )
                        if cost < least:
                            least, best_axis, best_cut = cost, axis, cut
            lower = _partition(boxes, order, first, first + count, best_axis, best_cut) - first
            if lower == 0:
                lower = count // 2
            links[nodes, FIRST], links[nodes, COUNT] = first, lower
            links[nodes + 1, FIRST] = first + lower
            links[nodes + 1, COUNT] = count - lower
            links[node, FIRST] = nodes
            links[node, COUNT] = 0
            links[node, AXIS] = best_axis
            nodes += 2
        node += 1
    return nodes


@kernel
def _partition(boxes: Array, order: Array, start: int, stop: int, axis: int, cut: float) -> int:
    """Move the items whose centres lie below the cut to the front, and say where the rest begin."""
    middle = start
    for i in range(start, stop):
        item = order[i]
        if boxes[item, axis] + boxes[item, axis + 3] < 2 * cut:
            order[i] = order[middle]
            order[middle] = item
            middle += 1
    return middle


@kernel
def _enclose(boxes: Array, order: Array, start: int, stop: int, bounds: Array, node: int) -> float:
    """Set a node's bounds to those of the items, and return half their surface area."""
    x0 = y0 = z0 = _HUGE
    x1 = y1 = z1 = -_HUGE
    for i in range(start, stop):
        item = order[i]
        x0 = min(x0, boxes[item, X])
        y0 = min(y0, boxes[item, Y])
        z0 = min(z0, boxes[item, Z])
        x1 = max(x1, boxes[item, LENGTH])
        y1 = max(y1, boxes[item, WIDTH])
        z1 = max(z1, boxes[item, HEIGHT])
    bounds[node, X], bounds[node, Y], bounds[node, Z] = x0, y0, z0
    bounds[node, LENGTH], bounds[node, WIDTH], bounds[node, HEIGHT] = x1, y1, z1
    return float((x1 - x0) * (y1 - y0) + (y1 - y0) * (z1 - z0) + (z1 - z0) * (x1 - x0))
