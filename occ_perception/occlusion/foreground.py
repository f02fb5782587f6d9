"""What the returns in an object's amodal image box say, with no trust in its shape."""

import numpy as np

from occ_perception.geometry.columns import BOTTOM, LEFT, RIGHT, TOP, YAW, X, Y
from occ_perception.geometry.solids import in_footprint
from occ_perception.occlusion.two_cue import percentile_of
from occ_perception.scene.camera_returns import DEPTH, CameraReturns, U, V, rows_within
from occ_perception.scene.rays import ABOVE_KERBS, near_depth
from occ_perception.scene.sweep import OVER_GROUND
from occ_perception.support.arrays import Array
from occ_perception.support.jit import compiled

_MOST_RETURNS = 600
_IN_FRONT, _OWN_MARGIN = 0.4, 0.2
_MIDDLE = 0.3
_UPPER_FROM, _UPPER_TO, _LOWER_FROM, _LOWER_TO = 0.1, 0.4, 0.5, 0.9
"""Two patches in the middle of the box, as shares of its height from the top."""
_UPPER_PERCENTILE, _LOWER_PERCENTILE = 50.0, 20.0
_LARGEST_STEP = 0.6
_percentile = compiled(percentile_of)


@compiled
def foreground(
    seen: CameraReturns, box: Array, amodal: Array, relative_error: float
) -> tuple[float, float, float]:
    """Three cues, for an object with a 3D box and an amodal image box.

    1. The share of the image box that nearer things take up. That is the two-cue score's idea,
       with the fitted range in place of a class's height.
    2. The log ratio of the depths at its upper and its lower middle.
    3. The object's own share of the returns above the ground.
    """
    left = amodal[LEFT]
    top = amodal[TOP]
    right = amodal[RIGHT]
    bottom = amodal[BOTTOM]
    if not (right > left and bottom > top):
        return 0.0, 0.0, 0.0
    returns = seen.returns
    rows = rows_within(seen, left, top, right, bottom)
    rows = rows[:: 1 + len(rows) // _MOST_RETURNS]
    nearest = near_depth(box, seen.projection)
    in_front = nearest - max(_IN_FRONT, 2 * relative_error * nearest)
    cos, sin = np.cos(box[YAW]), np.sin(box[YAW])
    upper = np.empty(_MOST_RETURNS, np.float32)
    lower = np.empty(_MOST_RETURNS, np.float32)
    nearer = own = standing = uppers = lowers = 0
    for k in rows:
        depth = returns[k, DEPTH]
        if returns[k, OVER_GROUND] > ABOVE_KERBS:
            standing += 1
            nearer += depth < in_front
            own += in_footprint(box, cos, sin, returns[k, X], returns[k, Y], _OWN_MARGIN)
        across = (returns[k, U] - left) / (right - left) - 0.5
        down = (returns[k, V] - top) / (bottom - top)
        if abs(across) < _MIDDLE and _UPPER_FROM < down < _UPPER_TO:
            upper[uppers] = depth
            uppers += 1
        elif abs(across) < _MIDDLE and _LOWER_FROM < down < _LOWER_TO:
            lower[lowers] = depth
            lowers += 1
    step = 0.0
    if uppers and lowers:
        upper_depth = _percentile(upper[:uppers], _UPPER_PERCENTILE)
        ratio = upper_depth / _percentile(lower[:lowers], _LOWER_PERCENTILE)
        step = min(max(np.log(ratio), 0.0), _LARGEST_STEP)
    return nearer / (len(rows) + 1), step, own / (standing + 1)
