"""A bag, through the live nodes, to a recording and its report."""

import imageio_ffmpeg
import numpy as np
import pytest
from traffic import figures_in

from occ_perception.cli import main
from occ_perception.evaluation import evaluate, open_labels, open_results


def assert_same_figures(recorded, direct):
    """A run's folder holds rounded numbers, and a recording exact ones."""
    live, offline = (
        {key: figure.value for key, figure in each.figures.items()} for each in (recorded, direct)
    )
    assert sum(value is not None for value in offline.values()) > 200
    assert live == pytest.approx(offline, abs=0.005)


def test_the_demo_leaves_a_video_and_a_report(street_bag, street_run, tmp_path, capsys):
    assert (
        main(["demo", str(street_bag), "--out", str(tmp_path / "demo"), "--profile", "lidar"]) == 0
    )
    printed = capsys.readouterr().out
    assert "in 8 scored_3d messages" in printed and printed.endswith(
        f"Report: {tmp_path / 'demo/report.html'}\n"
    )
    video = imageio_ffmpeg.read_frames(str(tmp_path / "demo/demo.mp4"))
    width, height = next(video)["size"]
    pictures = [
        np.frombuffer(data, np.uint8).reshape(height, width, 3).astype(int) for data in video
    ]
    assert len(pictures) == 8
    birds_eye = pictures[-1][:, -height:]
    assert (np.ptp(birds_eye, axis=2) > 100).sum() > 200  # only boxes have colour

    assert figures_in(tmp_path / "demo")["car", "coverage", "all"] > 0.5
    recording = open_results(tmp_path / "demo/recording")
    labels = open_labels(street_bag)
    assert recording.calibration == (1, 0)
    assert {"detection_node", "box_node", "scoring_node"} <= set(recording.milliseconds)
    assert_same_figures(
        *(
            evaluate(results, labels, least_objects=1)
            for results in (recording, open_results(street_run))
        )
    )


def test_kitti_raw_through_a_bag_and_the_nodes_gives_the_figures_of_run(shared, raw_run, tmp_path):
    data, bag = shared / "data/kitti_raw", tmp_path / "bag"
    assert main(["convert", str(data), "--out", str(bag)]) == 0
    assert main(["demo", str(bag), "--out", str(tmp_path / "demo"), "--profile", "lidar"]) == 0
    recording = open_results(tmp_path / "demo/recording")
    direct = evaluate(open_results(raw_run), open_labels(data))
    for truth in (bag, data):
        assert_same_figures(evaluate(recording, open_labels(truth)), direct)
