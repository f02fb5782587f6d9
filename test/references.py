"""Other people's implementations.

As a script, this runs in the venv that `make references` installs.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

_HAS_BRIDGE = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('cv_bridge'))"


def ask(name, *arguments):
    """What one of the functions below returns there. cv_bridge is the system's, or that of a
    sourced ROS."""
    import pytest

    python = [Path(sys.prefix, "references/bin/python"), "-I"]
    if name == "cv_bridge":
        python = [Path("/usr/bin/python3"), "-s"]
        if (
            not python[0].exists()
            or subprocess.run([*python, "-c", _HAS_BRIDGE], check=False).returncode
        ):
            pytest.skip("cv_bridge is not installed; run: sudo apt-get install python3-cv-bridge")
    elif not python[0].exists():
        pytest.skip("the reference implementations are not installed; run: make references")
    done = subprocess.run(
        [*python, __file__, name],
        input=json.dumps(arguments),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def nuscenes(root, results):
    """Every key frame as the devkit reads it, and its metrics for a result file."""
    from nuscenes import NuScenes
    from nuscenes.eval.common.config import config_factory
    from nuscenes.eval.detection.evaluate import DetectionEval
    from nuscenes.utils.data_classes import LidarPointCloud
    from nuscenes.utils.geometry_utils import transform_matrix
    from pyquaternion import Quaternion

    def matrix(table, token):
        entry = data.get(table, token)
        return transform_matrix(entry["translation"], Quaternion(entry["rotation"]))

    data = NuScenes("v1.0-mini", root, verbose=False)
    samples = {}
    for sample in data.sample:
        sensors = {}
        for channel, token in sample["data"].items():
            entry = data.get("sample_data", token)
            path, _, intrinsic = data.get_sample_data(token)
            pose = matrix("ego_pose", entry["ego_pose_token"]) @ matrix(
                "calibrated_sensor", entry["calibrated_sensor_token"]
            )
            sensors[channel] = {
                "path": path,
                "pose": pose,
                "intrinsic": intrinsic,
                "stamp": entry["timestamp"],
            }
        cloud, boxes, _ = data.get_sample_data(sample["data"]["LIDAR_TOP"])
        samples[sample["token"]] = {
            "scene": data.get("scene", sample["scene_token"])["name"],
            "sensors": sensors,
            "points": LidarPointCloud.from_file(cloud).points.T[:50],
            "corners": [box.corners().T for box in boxes],
            "headings": [box.orientation.rotate([1.0, 0, 0]) for box in boxes],
            "velocities": [data.box_velocity(box.token) for box in boxes],
        }
    with tempfile.TemporaryDirectory() as folder:
        judge = DetectionEval(
            data, config_factory("detection_cvpr_2019"), results, "mini_val", folder, verbose=False
        )
        return {"samples": samples, "metrics": judge.evaluate()[0].serialize()}


def cv_bridge(requests):
    """For each message's fields and a wanted encoding, the pixels."""
    from cv_bridge import CvBridge
    from sensor_msgs.msg import CompressedImage, Image

    bridge = CvBridge()
    answers = []
    for fields, wanted in requests:
        fields["data"] = bytes(fields["data"])
        if "format" in fields:
            answers.append(bridge.compressed_imgmsg_to_cv2(CompressedImage(**fields), wanted))
        else:
            answers.append(bridge.imgmsg_to_cv2(Image(**fields), wanted))
    return answers


def trackeval(cases, threshold):
    """For each case, a list of sequences of (label ids, result ids, similarities) for each
    frame."""
    from trackeval.metrics import CLEAR, HOTA

    def sequence(frames):
        data = {"num_timesteps": len(frames)}
        for side, name in enumerate(("gt", "tracker")):
            ids = sorted({number for frame in frames for number in frame[side]})
            data[f"{name}_ids"] = [
                np.array([ids.index(number) for number in frame[side]], int) for frame in frames
            ]
            data[f"num_{name}_ids"] = len(ids)
            data[f"num_{name}_dets"] = sum(len(frame[side]) for frame in frames)
        return data | {"similarity_scores": [np.reshape(s, (len(a), len(b))) for a, b, s in frames]}

    answers = []
    for sequences in cases:
        hota, clear = (
            metric.combine_sequences(
                {i: metric.eval_sequence(sequence(frames)) for i, frames in enumerate(sequences)}
            )
            for metric in (HOTA(), CLEAR({"THRESHOLD": threshold}))
        )
        means = {
            "hota": hota["HOTA"].mean(),
            "det_a": hota["DetA"].mean(),
            "ass_a": hota["AssA"].mean(),
        }
        answers.append(means | {"id_switches": clear["IDSW"]})
    return answers


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        answer = globals()[sys.argv[1]](*json.load(sys.stdin))
    json.dump(answer, sys.stdout, default=lambda value: value.tolist())
