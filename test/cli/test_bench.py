"""That the benchmark runs and adds up. How fast anything is, it alone says."""

import json

from occ_perception.cli import main
from occ_perception.experiments.benchmark.timing import Row, summary, table


def test_ratios_are_of_medians_and_need_both_rows():
    rows = [
        Row("ours", [1, 2, 30], "theirs"),
        Row("theirs", [7, 8, 9]),
        Row("alone", [5], "absent"),
        Row("gpu", facts={"not_run": "no"}),
    ]
    assert [row["ratio"] for row in summary(rows)] == [4, None, None, None]
    assert "4.0x as fast as theirs" in table(rows) and "not run: no" in table(rows)


def test_it_measures_the_cases_that_can_run_and_says_why_the_others_cannot(
    street_bag, tmp_path, capsys
):
    out = tmp_path / "figures.json"
    arguments = [
        "bench",
        str(street_bag),
        "--cases",
        "two_cue",
        "camera",
        "live",
        "--seconds",
        "1",
        "--json",
        str(out),
    ]
    assert main([*arguments, "--profile", "lidar", "--depth-model", str(tmp_path)]) == 0
    rows = {row["name"]: row for row in json.loads(out.read_text())}
    assert rows["two_cue, ten boxes"]["ratio"] > 0 and rows["two_cue, ten boxes"]["peak_mb"] > 10
    assert "has no config.json" in rows["camera"]["facts"]["not_run"]
    assert rows["live: start to first result"]["samples"] == 1
    assert " of 10 " in rows["live: latency at 10 Hz"]["facts"]["scored"]
    assert all(name in printed for printed in [capsys.readouterr().out] for name in rows)
    assert main(arguments) == 2, "it does not replace a file"
