import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from kitti_files import write_kitti
from scenes import drive, nearest

from occ_perception import Detections, Pipeline, Settings
from occ_perception.cli import main
from occ_perception.data.published import objects_out
from occ_perception.datasets.recording import open_recording
from occ_perception.datasets.table import Table
from occ_perception.geometry.boxes import paired_iou_2d
from occ_perception.geometry.optics import Optics
from occ_perception.geometry.projection import image_boxes
from occ_perception.models.boxes import spec as box_spec
from occ_perception.models.detector import Detector
from occ_perception.results.run_folder import write_objects, write_summary
from occ_perception.simulation import Actor
from occ_perception.training import progress
from occ_perception.training.boxes import train as boxes
from occ_perception.training.boxes.batches import BATCH, batch_rows, mirrored
from occ_perception.training.boxes.examples import _examples, read_examples
from occ_perception.training.boxes.loss import box_loss, example_weights
from occ_perception.training.boxes.measures import Measurer, given_boxes, labels_in
from occ_perception.training.corpus import Corpus, Source


def train(inputs, start, out, steps, *options):
    options = (*options, "--detector-model", "none", "--cache", start.parent / "measures")
    return main(
        [
            "train",
            "boxes",
            *map(str, (*inputs, "--from", start, "--out", out, "--steps", steps, *options)),
        ]
    )


def corpus_of(path, labels=None):
    return Corpus([Source.open(path, labels, lambda path, *_: open_recording(path))])


def examples_of(corpus, cache):
    return read_examples(corpus, None, ["car"], 100, Measurer(cache))[0]


def as_labels(folder, frames, source):
    """A folder as `annotate` writes it."""
    folder.mkdir(parents=True)
    for frame, objects in frames:
        write_objects(folder, frame, objects)
    write_summary(folder, Settings(), {}, input=str(source))
    return folder


@pytest.fixture(scope="module")
def examples(car_bags, tmp_path_factory):
    return examples_of(corpus_of(car_bags[0]), tmp_path_factory.mktemp("measures"))


@pytest.mark.parametrize(
    ("model", "steps", "most_degrees"), [("yolo3d", 45, 15), ("resnet18", 30, 60)]
)
def test_the_loss_falls_and_the_model_places_the_cars_that_it_saw(
    car_bags, resnet, tmp_path, model, steps, most_degrees
):
    assert (
        train(
            car_bags[:1],
            resnet,
            tmp_path / "model",
            steps,
            "--model",
            model,
            "--weighting",
            "pixel_ratio",
        )
        == 0
    )
    loss = json.loads((tmp_path / "model/training.json").read_text())["loss"]
    assert loss["after"] < 0.8 * loss["before"]
    ((_, frame, table),) = corpus_of(car_bags[0]).read([0])
    view = frame.views[0]
    whole = replace(
        table, amodal_box2d=image_boxes(table.box, view.camera, view.output_from_camera)[0]
    )
    settings = Settings(
        lidars=(),
        depth_model="none",
        runtime="torch",
        full_extent_boxes=True,
        box_model=tmp_path / "model",
    )
    objects = Pipeline(settings)(
        replace(frame, views=(replace(view, detections=given_boxes(whole)),))
    )
    misses = np.array([nearest(objects, true).box - true.box for true in table.objects()])
    assert np.median(np.hypot(*misses[:, :2].T) / np.hypot(*table.box[:, :2].T)) < 0.1
    assert np.median(abs(np.angle(np.exp(1j * misses[:, 6]), deg=True))) < most_degrees


@pytest.mark.parametrize("weighting", ["pixel_ratio", "visible_fraction"])
def test_weights_are_the_inverse_of_the_measure_with_a_floor_and_a_mean_of_one(examples, weighting):
    some = replace(examples[np.arange(4)], **{weighting: np.array([1, 0.5, 0.2, 0.01])})
    assert example_weights(some, weighting) == pytest.approx(np.array([1, 2, 5, 5]) / 3.25)
    assert example_weights(some, "none").tolist() == [1] * 4
    weights = example_weights(examples, weighting)
    hidden = examples.visible_fraction < 0.6
    assert weights[hidden].min() > weights[examples.visible_fraction > 0.98].max()


@pytest.mark.parametrize(
    ("model", "width", "first_weighted"),
    [("yolo3d", 19, box_spec.CONFIDENCES.start), ("resnet18", 8, 0)],
)
def test_weights_scale_only_yolo3ds_orientation_and_all_of_the_regressor(
    examples, model, width, first_weighted
):
    outputs = torch.randn(len(examples), width, generator=torch.manual_seed(0), requires_grad=True)
    weights = example_weights(examples, "visible_fraction")
    plain, weighted = (
        torch.autograd.grad(box_loss(model, outputs, examples, each), outputs)[0].numpy()
        for each in (weights**0, weights)
    )
    assert abs(plain).max(axis=0).min() > 0 and np.ptp(weights) > 0.5
    assert weighted[:, :first_weighted] == pytest.approx(plain[:, :first_weighted])
    assert weighted[:, first_weighted:] == pytest.approx(
        plain[:, first_weighted:] * weights[:, None], abs=1e-7
    )


def test_mirroring_gives_the_targets_of_the_mirrored_street(tmp_path):
    sides = []
    for side in (1, -1):
        frame, truth = next(
            drive(
                [
                    Actor("saloon", 12, 3 * side, 0.6 * side),
                    Actor("saloon", 7, -6 * side, 2 * side),
                ],
                beams=0,
            )
        )
        table = Measurer(tmp_path)(
            frame, frame.views[0], labels_in(frame.views[0], Table.from_objects([truth]))
        )
        sides.append(next(_examples(frame.views[0], table, {"car": [4, 1.7, 1.5]})))
    flipped = mirrored(sides[0], np.arange(2))
    assert abs(flipped.overhangs).max() > 0.1
    for name in ("cues", "size", "heading", "overhangs", "place"):
        assert getattr(flipped, name) == pytest.approx(getattr(sides[1], name), abs=0.02), name
    assert (flipped.patches == sides[0].patches[:, :, ::-1]).all()


def test_labels_of_a_camera_on_its_side_are_turned_with_its_image():
    frame, truth = next(drive([Actor("saloon", 12, 3)], beams=0))
    view = frame.views[0]
    optics = Optics(Optics(view.camera, turns=3).camera, turns=1)
    table = labels_in(
        replace(view, optics=optics), Table.from_objects([objects_out(optics, truth)])
    )
    assert table.amodal_box2d[0] == pytest.approx(truth[0].amodal_box2d) and table.box2d[
        0
    ] == pytest.approx(truth[0].box2d)


def test_an_epoch_uses_each_example_once():
    rows = np.concatenate([batch_rows(40, 0, step) for step in range(5)])
    assert len(rows) == 5 * BATCH and (np.sort(rows.reshape(-1, 40)) == np.arange(40)).all()


def test_a_dataset_is_measured_by_the_scorer_once(tmp_path):
    folder, simulated = write_kitti(tmp_path / "kitti", "object")
    first = Measurer(tmp_path / "cache")
    again = Measurer(tmp_path / "cache")
    made = [
        read_examples(corpus_of(folder), None, ["car"], 9, measurer)[0]
        for measurer in (first, again)
    ]
    assert (first.cache.computed, again.cache.computed, again.cache.reused) == (2, 0, 2)
    assert made[0].checksum() == made[1].checksum()
    whole = made[0][made[0].full_extent]
    cars = [item for _, truth in simulated for item in truth if item.label == "car"]
    assert whole.visible_fraction == pytest.approx([car.visible_fraction for car in cars], abs=0.12)
    assert (0.6 * whole.visible_fraction < whole.pixel_ratio).all() and (
        whole.pixel_ratio < whole.visible_fraction
    ).all()
    assert np.cos(whole.heading).min() > 0.9


def test_the_detectors_boxes_replace_those_from_geometry_where_they_match(street_bag, tmp_path):
    ((_, frame, table),) = corpus_of(street_bag).read([0])
    view = frame.views[0]
    table = labels_in(frame.views[0], table)
    drawn, mixed = (
        Measurer(tmp_path, name)(frame, view, table).box2d
        for name in ("none", Settings().detector_model)
    )
    detected = (mixed[:, None] == Detector(Settings())(view.image).boxes).all(axis=2).any(axis=1)
    assert detected.sum() >= 3 and paired_iou_2d(drawn, mixed)[detected].min() > 0.5
    assert np.array_equal(drawn[~detected], mixed[~detected], equal_nan=True)


def test_automatic_labels_teach_with_their_own_measures_and_detected_boxes(
    car_bags, resnet, tmp_path
):
    frames = []
    for (_, _, table), frame in zip(
        corpus_of(car_bags[0]).read([0, 1]), open_recording(car_bags[0]), strict=True
    ):
        found = Detections(table.amodal_box2d, table.score, table.label.tolist())
        frames.append(replace(frame, views=(replace(frame.views[0], detections=found),)))
    labelled = list(Pipeline(Settings(profile="lidar")).stream(frames))
    labels = as_labels(tmp_path / "labels/one", labelled, car_bags[0])
    measurer = Measurer(tmp_path / "cache")
    made = read_examples(corpus_of(labels), None, ["car"], 9, measurer)[0]
    seen = [
        item
        for _, objects in labelled
        for item in objects
        if item.box2d is not None and item.visible_fraction > 0.05
    ]
    assert made.pixel_ratio[~made.full_extent] == pytest.approx(
        [item.pixel_ratio for item in seen], abs=1e-4
    )
    assert measurer.cache.computed == 0
    assert (
        made.checksum()
        == examples_of(corpus_of(car_bags[0], labels), tmp_path / "cache").checksum()
    )
    assert train([labels.parent], resnet, tmp_path / "model", 1) == 0


def test_an_interrupted_run_resumes_to_the_same_weights(
    car_bags, resnet, tmp_path, monkeypatch, capsys
):
    step = boxes._Learner.step

    def interrupted(learner, number):
        if number == 2:
            raise KeyboardInterrupt
        return step(learner, number)

    assert train(car_bags, resnet, tmp_path / "whole", 4) == 0
    with monkeypatch.context() as patch:
        patch.setattr(progress, "_SAVE_SECONDS", 0)
        patch.setattr(boxes._Learner, "step", interrupted)
        assert (
            train(car_bags, resnet, tmp_path / "resumed", 4) == 130
            and not (tmp_path / "resumed").exists()
        )
    assert train(car_bags, resnet, tmp_path / "resumed", 4, "--seed", 1) == 2
    assert train(car_bags, resnet, tmp_path / "resumed", 4) == 0
    assert "resuming after step 2 of 4" in capsys.readouterr().err
    assert (tmp_path / "resumed/model.safetensors").read_bytes() == (
        tmp_path / "whole/model.safetensors"
    ).read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"whole", "resumed"}


def test_bad_input_gets_one_line_and_writes_nothing(car_bags, resnet, tmp_path, capsys):
    bag = car_bags[0]
    kitti, simulated = write_kitti(tmp_path / "kitti", "object", 1)
    (kitti / "label_2").rename(kitti / "elsewhere")
    late = as_labels(
        tmp_path / "late",
        [(replace(frame, stamp_ns=5), truth) for frame, truth in simulated],
        "gone",
    )
    for arguments, message in (
        ([kitti], "has no labels; run 'occ-perception annotate'"),
        ([bag, bag], "given twice"),
        ([bag, "--classes", "Bus, car"], "no 3D box of a 'bus'; they have car"),
        ([bag, "--labels", kitti], "has no objects.jsonl"),
        ([*car_bags, "--labels", late], "1 folders for 2 inputs"),
        ([bag, "--labels", late], "no labelled frame"),
        ([late], "cannot find the images"),
        ([bag, "--images", 0], "give 1 or more"),
    ):
        assert train(arguments, resnet, tmp_path / "model", 1) == 2
        assert message in capsys.readouterr().err
    assert train([bag], resnet, kitti, 1) == 2
    assert {path.name for path in tmp_path.iterdir()} == {"kitti", "late"}
