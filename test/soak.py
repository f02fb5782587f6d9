"""Run the five nodes under `occ-perception live` for many frames, injecting faults, and print what
became of them.

    .venv/bin/python test/soak.py 10000

The scene is simulated, with small images. The detector is a tiny ONNX graph that takes red squares
for cars.
"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
from drivers import encoded, laid_out, raw_info, sent
from models.yolo_files import SIDE, yolo_file
from ros.robot import Robot, at
from scenes import drive

from occ_perception import Settings, read_objects
from occ_perception.messages.calibration import camera_info_message
from occ_perception.messages.types import (
    COMPRESSED_IMAGE,
    DETECTIONS_3D,
    MARKERS,
    header,
    serialize,
    stamp_of,
)
from occ_perception.models.detector import Detector
from occ_perception.pipeline import Pipeline
from occ_perception.ros.graph import NODES, isolate
from occ_perception.simulation import Actor

RATE = 30
"""Frames a second of wall time. Their stamps are a tenth of a second apart."""
FAULTY, SOUND = 100, 150
"""Frames with a fault, and then without.

The last fifth of the sound ones shows whether the nodes have recovered.
"""
START = 1000.0


def restamped(message, seconds):
    return replace(message, header=header(round(seconds * 1e9), message.header.frame_id))


def halved(messages, view):
    camera = replace(
        view.camera,
        width=160,
        height=120,
        fx=view.camera.fx / 2,
        fy=view.camera.fy / 2,
        cx=79.5,
        cy=59.5,
    )
    head = messages["image"].header
    return {
        "image": encoded(head, view.image[::2, ::2], "nv12"),
        "camera_info": camera_info_message(head, camera),
    }


FAULTS = {
    "LiDAR stops": lambda m, view: {"points": None},
    "camera stops": lambda m, view: {"image": None},
    "odometry stops": lambda m, view: {"/tf": None},
    "images cut short": lambda m, view: {"image": serialize(m["image"])[:999]},
    "clouds cut short": lambda m, view: {
        "points": replace(m["points"], data=m["points"].data[:99])
    },
    "clouds of NaN": lambda m, view: {
        "points": laid_out(m["points"].header, np.full((999, 3), np.nan), "ouster")
    },
    "cloud over the limit": lambda m, view: {"points": replace(m["points"], height=9999)},
    "unknown encoding": lambda m, view: {"image": replace(m["image"], encoding="rgb565")},
    "camera info of the wrong size": lambda m, view: {
        "camera_info": replace(m["camera_info"], width=640)
    },
    "uncalibrated camera": lambda m, view: {
        "camera_info": replace(m["camera_info"], k=np.zeros(9), p=np.zeros(12))
    },
    "zero stamps": lambda m, view: {topic: restamped(m[topic], 0) for topic in ("image", "points")},
    "LiDAR on another clock": lambda m, view: {
        "points": restamped(m["points"], view.stamp_ns / 1e9 - 900)
    },
    "unknown frame": lambda m, view: {
        "points": replace(m["points"], header=header(view.stamp_ns, "other"))
    },
    "another size and encoding": halved,
    "a raw lens": lambda m, view: {
        "camera_info": raw_info(m["image"].header, view.camera, "equidistant")
    },
    "time jumps back": lambda m, view: {},
}
KILLS = {0: "box_node", 1: "detection_node", 2: "scoring_node"}
"""The rounds in which a node is also killed.

They are early, since a new process says nothing of memory.
"""


def scene():
    """Two vans, each painted over with a square that the detector finds."""
    ((frame, truth),) = drive(
        [Actor("van", 11.5, y) for y in (-1.6, 1.6)], width=320, height=240, beams=32, columns=500
    )
    image = np.full((240, 320, 3), 90, np.uint8)
    for left, top, right, bottom in (item.box2d for item in truth):
        x = round((left + right - SIDE) / 2)
        y = round((top + bottom - SIDE) / 2)
        image[y : y + SIDE, x : x + SIDE] = (255, 0, 0)
        image[y : y + SIDE : 6, x : x + SIDE : 6, 1] = 200  # something for optical flow to follow
    return replace(frame, views=(replace(frame.views[0], image=image),))


def children(live):
    """Each node's process id."""
    ids = Path(f"/proc/{live.pid}/task/{live.pid}/children").read_text().split()
    names = (re.search(r"\0(\w+_node)\0", Path(f"/proc/{pid}/cmdline").read_text()) for pid in ids)
    return {name[1]: int(pid) for name, pid in zip(names, ids, strict=True) if name}


def megabytes(pid):
    return round(
        int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024, 1
    )


def soak(frames, folder, kills=KILLS, faults=FAULTS):
    """The figures."""
    detector = yolo_file(folder)
    frame = scene()
    Pipeline(
        settings := Settings(profile="lidar", detector_model=detector, runtime="openvino")
    ).warm_up()
    for size in ((240, 320), (120, 160)):
        Detector(settings).prepare(*size)
    options = [
        "--profile=lidar",
        "--runtime=openvino",
        f"--detector-model={detector}",
        "--set=class_map=[person=car]",
    ]
    robot = Robot()
    log = folder / "log"
    answers = {}
    figures = {
        "frames": 0,
        "answered": 0,
        "unsound_boxes": 0,
        "rounds": [],
        "megabytes": defaultdict(list),
    }

    def take(message):
        objects = read_objects(message)
        figures["answered"] += 1
        figures["unsound_boxes"] += sum(
            not (np.isfinite(o.box).all() and o.box[3:6].min() > 0) for o in objects
        )
        answers[stamp_of(message)] = (
            sum(item.range_source == "lidar" and bool(item.detections) for item in objects) == 2
        )

    robot.listen("scored_3d", DETECTIONS_3D, take)
    for topic, kind in (("markers", MARKERS), ("overlay/compressed", COMPRESSED_IMAGE)):
        robot.listen(topic, kind, lambda _: None)
    with (
        log.open("w") as file,
        subprocess.Popen(
            [sys.executable, "-m", "occ_perception", "live", *options], stderr=file
        ) as live,
    ):
        try:
            assert robot.until(lambda: set(NODES) <= set(robot.statuses), 200), log.read_text()
            robot.connect(first := sent(at(frame, START))[0])
            robot.publish({"/tf_static": first["/tf_static"]})
            seconds = START
            due = time.monotonic()
            for turn, name in zip(range(frames // (FAULTY + SOUND)), cycle(faults), strict=False):
                seconds -= 12 * (name == "time jumps back")
                killed = kills.get(turn)
                last = []
                if killed:
                    os.kill(before := children(live)[killed], signal.SIGKILL)
                for number in range(FAULTY + SOUND):
                    if killed and number == FAULTY:
                        # Its start takes wall time, which these frames run ahead of.
                        robot.statuses.pop(killed)
                        assert (
                            robot.until(lambda k=killed: len(robot.statuses[k]) > 1, 60)
                            and children(live)[killed] != before
                        )
                    messages = sent(moment := at(frame, seconds := seconds + 0.1), first=False)[0]
                    robot.publish(
                        messages
                        | (faults[name](messages, moment.views[0]) if number < FAULTY else {})
                    )
                    last += [moment.stamp_ns] * (number >= FAULTY + 0.8 * SOUND)
                    due = max(due + 1 / RATE, time.monotonic() + 0.002)
                    robot.until(lambda: False, due - time.monotonic())
                robot.until(lambda last=last: last[-1] in answers, 5)
                figures["frames"] += FAULTY + SOUND
                checked = [answers[stamp] for stamp in last if stamp in answers]
                figures["rounds"].append(
                    {
                        "fault": name,
                        "killed": killed,
                        "answered": len(checked),
                        "sound": sum(checked),
                    }
                )
                answers.clear()
                for node, pid in children(live).items():
                    figures["megabytes"][node].append(megabytes(pid))
        finally:
            live.send_signal(signal.SIGINT)
            started = time.monotonic()
            figures["exit_status"] = live.wait()
            figures["exit_seconds"] = round(time.monotonic() - started, 2)
            robot.close()
    return figures | {
        "restarts": log.read_text().count("is started again"),
        "tracebacks": log.read_text().count("Traceback"),
    }


if __name__ == "__main__":
    isolate()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(soak(int(sys.argv[1]), Path(scratch))))
        print(Path(scratch, "log").read_text(), file=sys.stderr)
