"""Draw the simulated streets that INT8 engines are calibrated on.

Raise `builder._FORMAT` if they change.
"""

from pathlib import Path

import cv2

from occ_perception.simulation import Rig, simulate, street

FOLDER = Path(__file__).parents[1] / "occ_perception/models/calibration_images"

for seed in range(8):
    frame, _ = next(simulate(street(seed), Rig(beams=0), 1))
    assert frame.views[0].image is not None
    cv2.imwrite(
        str(FOLDER / f"street_{seed}.jpg"),
        frame.views[0].image[..., ::-1],
        (cv2.IMWRITE_JPEG_QUALITY, 80),
    )
