from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
from annotation.labelling import annotator_of, best_iou, label, tumbled, upright_mesh
from hypothesis import given, settings
from hypothesis import strategies as st
from models.support import refused
from scenes import LIDAR, drive, iou_3d, nearest

from occ_perception import Detections
from occ_perception.annotation.jobs.job import Job
from occ_perception.annotation.meshes.assets import find_mesh, read_mesh
from occ_perception.annotation.meshes.matching import Matches
from occ_perception.annotation.meshes.similarity import ScalePrior, align_matches, uncontradicted
from occ_perception.annotation.method import Method
from occ_perception.geometry.boxes import place
from occ_perception.geometry.projection import image_boxes
from occ_perception.models.hub import fetch
from occ_perception.simulation import Actor
from occ_perception.support.errors import InputError

TORCH = LIDAR.updated({"runtime": "torch"})
CAR = np.array([4.2, 1.8, 1.5])


@pytest.fixture(scope="module")
def dinov2():
    try:
        fetch(Job.feature_model)
    except InputError as error:
        pytest.skip(str(error))


@settings(max_examples=10)
@given(st.floats(-3, 3), st.floats(0.8, 1.2), st.integers(0, 99))
def test_the_similarity_survives_rear_wheels_matched_to_the_front(yaw, scale, seed):
    random = np.random.default_rng(seed)
    box = np.array([1, -2, 0.3, *CAR * scale, yaw])
    unit = random.uniform(-0.5, 0.5, (90, 3))
    unit[:30, 0] = -0.3
    returns = place(unit, box) + random.normal(0, 0.03, unit.shape)
    unit[:30, 0] = 0.3
    matches = Matches(unit, returns)
    assert iou_3d(align_matches(matches, CAR * 7, ScalePrior(CAR.prod(), 0.1, 1.0)), box) > 0.85
    assert np.array_equal(uncontradicted(matches, box).returns, returns[30:])


def test_lambda_draws_the_scale_to_the_class():
    unit = np.random.default_rng(0).uniform(-0.5, 0.5, (50, 3))
    matches = Matches(unit, unit * CAR * 1.3)
    free, held, firm = (
        align_matches(matches, CAR, ScalePrior(CAR.prod(), 0.1, k))[3] / CAR[0]
        for k in (0, 1, 1000)
    )
    assert free == pytest.approx(1.3) and firm == pytest.approx(1, abs=0.01) and firm < held < free


def test_the_built_in_asset_is_textured_on_both_sides_and_dense_matches_place_it(dinov2, tmp_path):
    ((frame, (true,)),) = drive([Actor("saloon", 9, 0, yaw=1.1, look=3)])
    job = Job(Method(correspondence="dense", refine=False), anchors=tmp_path / "anchors")
    annotator = annotator_of([frame], tmp_path, job, TORCH)
    (track,) = annotator.kept
    before = track.box(0)
    annotator.align(asset_folder=tmp_path / "assets")
    assert iou_3d(track.box(0), true.box) > 0.65 and not np.allclose(track.box(0), before)
    crop = cv2.imread(str(tmp_path / "anchors/1.png"))
    mask = cv2.imread(str(tmp_path / "anchors/1_mask.png"), 0)
    asset = trimesh.load(tmp_path / "assets/1.ply")
    assert crop.shape[:2] == mask.shape and np.allclose(
        np.ptp(asset.vertices, axis=0)[:2], track.size[:2], atol=0.1
    )
    left, right = (asset.colors[asset.vertices[:, 1] * side > 0.6, :3] for side in (1, -1))
    assert left.std(axis=0).min() > 10 and np.allclose(
        left.mean(axis=0), right.mean(axis=0), atol=5
    )
    assert np.allclose(left.mean(axis=0), crop[mask > 0].mean(axis=0)[::-1], atol=25)


def test_meshes_in_any_format_scale_and_attitude_are_aligned_and_a_wrong_one_is_set_aside(
    dinov2, shared, tmp_path
):
    source = shared / "data/meshes/car_stationwagon.gltf"
    triangles, size = upright_mesh(source, 4.2)
    places = [(11, -4, 0.3), (12, 4.5, 2.5), (15, 0, -1.2)]
    frames, truths = zip(
        *drive([Actor("saloon", *where, size, mesh=triangles) for where in places]), strict=True
    )
    built_in = label(frames, tmp_path)[0]
    folder = tmp_path / "meshes"
    folder.mkdir()
    names = [nearest(built_in, true).track for true in truths[0]]
    for seed, (name, suffix) in enumerate(zip(names[:2], (".glb", ".obj"), strict=True)):
        tumbled(source, folder / f"{name}{suffix}", seed)
    trimesh.creation.torus(1, 0.05).export(folder / f"{names[2]}.PLY", "ply")
    annotator = annotator_of(frames, tmp_path, Job(assets=folder), TORCH)
    annotator.align()
    tracks = {track.name: track for track in annotator.kept}
    for name, true in zip(names[:2], truths[0], strict=False):
        assert (
            iou_3d(tracks[name].box(0), true.box) > 0.85
            and np.cos(tracks[name].box(0)[6] - true.box[6]) > 0.99
        )
        assert not any("mesh" in doubt for doubt in tracks[name].doubts)
    assert tracks[names[2]].doubts == {"its mesh does not fit, and was not used"}
    assert best_iou(built_in, tracks[names[2]].box(0)) > 0.99


def test_bad_meshes_are_named(tmp_path):
    (tmp_path / "7.glb").write_bytes(b"glTF and no more")
    with refused(r"cannot read the mesh .*7\.glb"):
        read_mesh(find_mesh(tmp_path / "7"))
    (tmp_path / "7.obj").touch()
    with refused("same track"):
        find_mesh(tmp_path / "7")


def test_a_class_is_found_from_one_crop_and_grown_from_what_was_seen(dinov2, shared, tmp_path):
    triangles, size = upright_mesh(shared / "data/meshes/dumpster.gltf", 1.1)
    actors = [
        Actor("wall", x, y, yaw, size, mesh=triangles)
        for x, y, yaw in ((7, 2.5, 0.4), (9, -2, -0.3))
    ]
    ((frame, _),) = drive(
        [*actors, Actor("pedestrian", 8, 0), Actor("pole", 9, -5, size=(0.3, 0.3, 2))]
    )
    view = frame.views[0]
    boxes = np.array([[a.x, a.y, size[2] / 2, *size, a.yaw] for a in actors])
    left, top, right, bottom = image_boxes(boxes, view.camera, view.output_from_camera)[0][
        0
    ].astype(int)
    (tmp_path / "examples/Waste Bin").mkdir(parents=True)
    cv2.imwrite(
        str(tmp_path / "examples/Waste Bin/a.JPG"), view.image[top:bottom, left:right, ::-1]
    )
    frame = replace(frame, views=(replace(view, detections=Detections()),))
    (objects,) = label([frame], tmp_path, Job(examples=tmp_path / "examples"), TORCH)
    assert [item.label for item in objects] == ["waste_bin"] * 2 and best_iou(
        objects, boxes[1]
    ) > 0.5
