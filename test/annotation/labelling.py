"""Label simulated frames without the command line."""

from dataclasses import replace

import numpy as np
import trimesh
from scenes import LIDAR, iou_3d

from occ_perception.annotation.annotator import WindowAnnotator
from occ_perception.annotation.detecting import FrameDetector
from occ_perception.annotation.jobs.job import Job
from occ_perception.annotation.tracks.odometry import Route
from occ_perception.annotation.window import Window
from occ_perception.data.objects import best_views


def annotator_of(frames, folder, job=None, settings=LIDAR, pose=True):
    job = job or Job()
    window = Window(folder / "frames", settings)
    detector = FrameDetector(settings, job)
    for frame in frames:
        window.append(detector(frame if pose else replace(frame, odom_from_output=None), 0, None))
    annotator = WindowAnnotator(window, Route.of(window), range(len(window)), detector, job)
    annotator.name((), 1)
    return annotator


def label(frames, folder, job=None, settings=LIDAR, pose=True):
    """Each frame's objects."""
    annotator = annotator_of(frames, folder, job, settings, pose)
    annotator.align()
    return [best_views(done.by_camera) for done in annotator.frames()]


def best_iou(objects, box):
    return max((iou_3d(item.box, box) for item in objects), default=0.0)


def upright_mesh(path, length):
    """A glTF model's triangles as the simulator takes them, and its size when it is so long."""
    triangles = np.array(trimesh.load_mesh(path).triangles)[..., [2, 0, 1]]
    size = np.ptp(triangles.reshape(-1, 3), axis=0)
    return triangles, tuple(size / size[0] * length)


def tumbled(source, target, seed):
    """The model in a random scale, attitude and place, in the target's format."""
    random = np.random.default_rng(seed)
    mesh = trimesh.load_mesh(source)
    mesh.apply_transform(trimesh.transformations.random_rotation_matrix(random.random(3)))
    mesh.apply_scale(10 ** random.uniform(-2, 2))
    mesh.apply_translation(random.normal(size=3))
    if target.suffix == ".ply":
        mesh.visual = mesh.visual.to_color()
    mesh.export(target)
