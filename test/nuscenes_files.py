"""A small nuScenes: two scenes on a slope, two cameras that fire apart from the LiDAR, and another
detector's results."""

import json
from collections import defaultdict

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from occ_perception.datasets.nuscenes.labels import BICYCLE_RACK, CLASSES
from occ_perception.geometry.camera import BODY_FROM_OPTICAL
from occ_perception.geometry.transforms import from_euler

SCENES = ("scene-0103", "scene-0916")
SAMPLES = 4
_SENSORS = {  # modality, mounting, and microseconds after the LiDAR
    "LIDAR_TOP": ("lidar", from_euler(0.01, 0.02, -np.pi / 2, (0.9, 0, 1.8)), 0),
    "CAM_FRONT": ("camera", from_euler(0, 0, 0, (1.7, 0, 1.5)) @ BODY_FROM_OPTICAL, -35_000),
    "CAM_BACK": ("camera", from_euler(0, 0, np.pi, (0, 0, 1.5)) @ BODY_FROM_OPTICAL, -10_000),
    "RADAR_FRONT": ("radar", np.eye(4), 5_000),
}
_ATTRIBUTES = ("vehicle.moving", "vehicle.parked", "cycle.with_rider", "pedestrian.standing")
_LEVELS = ("v0-40", "v40-60", "v60-80", "v80-100")


def write_nuscenes(root):
    """Returns the path of the result file."""
    rng = np.random.default_rng(5)
    tables = defaultdict(list)
    results = {}
    categories = [*CLASSES, BICYCLE_RACK, "animal"]
    tables["category"], tables["attribute"] = (
        [{"token": n, "name": n} for n in names] for names in (categories, _ATTRIBUTES)
    )
    tables["visibility"] = [{"token": str(i), "level": level} for i, level in enumerate(_LEVELS, 1)]
    tables["log"] = [{"token": "log"}]
    tables["map"] = [{"token": "map", "log_tokens": ["log"], "filename": "map.png"}]
    (root / "samples").mkdir(parents=True)
    cv2.imwrite(str(root / "map.png"), np.zeros((4, 4), np.uint8))
    for channel, (modality, mounting, _) in _SENSORS.items():
        tables["sensor"].append({"token": channel, "channel": channel, "modality": modality})
        lens = [[200.0, 0, 161], [0, 202.0, 89], [0, 0, 1]] * (modality == "camera")
        tables["calibrated_sensor"].append(
            {"token": channel, "sensor_token": channel, "camera_intrinsic": lens} | _pose(mounting)
        )
    for number, scene in enumerate(SCENES):
        tokens = [f"{rng.integers(1 << 60):x}" for _ in range(SAMPLES)]
        tables["scene"].append({"token": f"s{number}", "name": scene, "log_token": "log"})
        for step, token in reversed(list(enumerate(tokens))):
            before = tokens[step - 1] * bool(step)
            stamp = 1_532_402_927_000_000 + number * 10**8 + step * 500_000
            tables["sample"].append(
                {"token": token, "scene_token": f"s{number}", "timestamp": stamp, "prev": before}
            )
            _readings(root, tables, rng, token, stamp, step / 2)
            results[token] = []
        for i, category in enumerate(categories * 5):
            _instance(tables, results, rng, f"{scene}-{i}", category, tokens)
    (root / "v1.0-mini").mkdir()
    for name, entries in tables.items():
        (root / f"v1.0-mini/{name}.json").write_text(json.dumps(entries))
    (root / "detector.json").write_text(json.dumps({"meta": {}, "results": results}))
    return root / "detector.json"


def _pose(matrix):
    return {
        "translation": matrix[:3, 3].tolist(),
        "rotation": np.roll(Rotation.from_matrix(matrix[:3, :3]).as_quat(), 1).tolist(),
    }


def _readings(root, tables, rng, sample, stamp, seconds):
    for channel, (modality, _, delay) in _SENSORS.items():
        time = seconds + delay / 1e6
        token = f"{sample}-{channel}"
        name = f"samples/{token}.{'jpg' if modality == 'camera' else 'pcd.bin'}"
        if modality == "camera":
            cv2.imwrite(
                str(root / name),
                cv2.resize(rng.integers(255, size=(9, 16, 3), dtype=np.uint8), (320, 180)),
            )
        else:
            rng.normal(0, 9, (300, 5)).astype("<f4").tofile(root / name)
        pose = from_euler(0.02, -0.03, 0.7 + 0.1 * time, (400 + 6 * time, 1100 + 5 * time, 0))
        tables["ego_pose"].append({"token": token, "timestamp": stamp + delay} | _pose(pose))
        entry = {
            "sample_token": sample,
            "ego_pose_token": token,
            "calibrated_sensor_token": channel,
            "filename": name,
        }
        entry |= {"timestamp": stamp + delay, "width": 320, "height": 180}
        tables["sample_data"] += [entry | {"token": token, "is_key_frame": True}]
        tables["sample_data"] += [
            entry | {"token": f"{token}-sweep", "is_key_frame": False, "filename": "sweeps/absent"}
        ]


def _instance(tables, results, rng, name, category, tokens):
    tables["instance"].append({"token": name, "category_token": category})
    start = np.array([400, 1100, 1]) + rng.normal(0, (17, 17, 0.1))
    velocity = rng.normal(0, (1, 1, 0))
    size = rng.uniform(0.6, 4, 3) * (5 if category == BICYCLE_RACK else 1)
    yaw = rng.uniform(-3, 3)
    steps = range(*sorted(rng.choice(SAMPLES + 1, 2, replace=False)))
    attributes = (
        []
        if category.startswith(("movable", "static")) or rng.random() < 0.1
        else [rng.choice(_ATTRIBUTES)]
    )
    for step in steps:
        centre = start + velocity * step / 2 + rng.normal(0, 0.05, 3)
        entry = {
            "token": f"{name}-{step}",
            "sample_token": tokens[step],
            "instance_token": name,
            "size": size.tolist(),
        }
        entry |= {
            link: f"{name}-{step + d}" * (step + d in steps)
            for link, d in (("prev", -1), ("next", 1))
        }
        entry |= {"num_lidar_pts": int(rng.integers(6)), "num_radar_pts": int(rng.integers(2))}
        entry |= {"attribute_tokens": attributes, "visibility_token": str(rng.integers(1, 5))}
        tables["sample_annotation"].append(entry | _pose(from_euler(0, 0, yaw, centre)))
        for _ in range(rng.choice((0, 1, 1, 1, 2)) * (category in CLASSES)):
            pose = from_euler(
                0,
                0,
                yaw + rng.normal(0, 0.4) + np.pi * (rng.random() < 0.1),
                centre + rng.standard_t(2, 3) / 3,
            )
            found = {
                "sample_token": tokens[step],
                "size": (size * rng.uniform(0.8, 1.2, 3)).tolist(),
            } | _pose(pose)
            found |= {
                "velocity": (velocity[:2] + rng.normal(0, 0.3, 2)).tolist(),
                "detection_name": CLASSES[category],
            }
            found |= {
                "detection_score": round(rng.random(), 2),
                "attribute_name": rng.choice([*attributes * 3, ""]),
            }
            results[tokens[step]].append(found)
