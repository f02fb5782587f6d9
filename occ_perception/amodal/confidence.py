import numpy as np


def judge(score, c, box, cov):
    e = (
        score
        * (c["points"] + 1)
        / (c["points"] + c["stolen"] + 15)
        * np.exp(-np.sqrt(cov[0, 0] + cov[1, 1]) / 0.5 - c["trespass"] / 15)
        * (0.3 + c["agreement"])
    )
    return score, e
