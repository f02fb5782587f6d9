from soak import FAULTS, FAULTY, SOUND, soak


def test_live_starts_a_killed_node_again_recovers_and_stops_within_two_seconds(
    tmp_path, monkeypatch
):
    """One round of the soak."""
    monkeypatch.setenv("OCC_PERCEPTION_CACHE", str(tmp_path))
    figures = soak(
        FAULTY + SOUND, tmp_path, {0: "box_node"}, {"LiDAR stops": FAULTS["LiDAR stops"]}
    )
    assert (
        figures["restarts"],
        figures["tracebacks"],
        figures["unsound_boxes"],
        figures["exit_status"],
    ) == (1, 0, 0, 0)
    assert figures["rounds"][0]["sound"] > 0 and figures["exit_seconds"] < 2, figures
