import numpy as np


def occlusion_probability(c, g):
    h = (
        np.maximum(c["stopped"], c["covered"]) * 0.5
        + (c["stopped"] + c["covered"]) * 0.25
        + 0.1 * np.nan_to_num(np.maximum(0, 0.85 - c["two_cue"]))
    )
    return h / (h + 0.08)
