"""`run --bag` and `run --cache`."""

from scenes import rows_of

from occ_perception import read_objects
from occ_perception.cli import main
from occ_perception.datasets.bag.reader import BagReader
from occ_perception.messages.images import read_image


def test_the_output_bag_holds_the_objects(street_bag, street_run, tmp_path):
    assert (
        main(
            [
                "run",
                str(street_bag),
                "--out",
                str(tmp_path),
                "--profile",
                "lidar",
                "--bag",
                "--duration",
                "0.2",
            ]
        )
        == 0
    )
    bag = BagReader(tmp_path / "bag")
    rows = [row for row in rows_of(street_run) if row["frame"] < "000002"]
    topics = (
        "tf points camera_info detections_2d detections_3d scored_2d scored_3d obstacles markers "
        "overlay/compressed"
    )
    assert bag.counts == {f"/{topic}": 2 for topic in topics.split()}
    objects = [item for _, _, message in bag.read(["/scored_3d"]) for item in read_objects(message)]
    assert (
        [(o.track, round(o.box[0], 4)) for o in objects]
        == [(r["track"], r["box3d"]["center"][0]) for r in rows]
        != []
    )
    assert read_image(bag.first("/overlay/compressed")).shape == (375, 1242, 3)


def test_cached_outputs_serve_other_settings_exactly(street_bag, street_run, tmp_path, capsys):
    def run(name, *words):
        options = [
            "--profile",
            "lidar",
            "--duration",
            "0.2",
            "--cache",
            str(tmp_path / "the cache"),
            *words,
        ]
        assert main(["run", str(street_bag), "--out", str(tmp_path / name), *options]) == 0
        return rows_of(tmp_path / name), capsys.readouterr().out

    strict, first = run("strict", "--set", "min_detection_score=0.99")
    plain, second = run("plain")
    assert (
        "Reused 0 network outputs, and added 2" in first
        and "Reused 2 network outputs, and added 0" in second
    )
    assert plain == [row for row in rows_of(street_run) if row["frame"] < "000002"] != strict
    torn = next((tmp_path / "the cache").iterdir())
    torn.write_bytes(torn.read_bytes()[:100])
    mended, third = run("mended")
    assert mended == plain and "Reused 1" in third
