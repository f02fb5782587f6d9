import math
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from occ_perception import Settings
from occ_perception.inputs.sync import FUSED, Synchroniser
from occ_perception.messages.types import header, stamp_of

IMAGE = ("image", "camera")
CLOUD = ("points", "lidar")
TRACKS = ("tracks", FUSED)


def push(sync, stream, *milliseconds, now=0.0):
    for stamp in milliseconds:
        sync.push(stream, SimpleNamespace(header=header((10_000 + stamp) * 10**6, "")), now)


def pop(sync, now=0.0, **options):
    return [
        tuple(stamp_of(m) // 10**6 - 10_000 for m in bundle.messages.values())
        for bundle in sync.pop(now, **options)
    ]


def with_lidar():
    return Synchroniser(Settings(), "image", nearest=[CLOUD])


def test_nothing_comes_of_nothing():
    assert pop(with_lidar(), math.inf) == []


def test_an_image_waits_for_a_later_cloud_and_takes_the_nearest():
    sync = with_lidar()
    push(sync, CLOUD, 0)
    push(sync, IMAGE, 45, 55)
    assert pop(sync) == []
    push(sync, CLOUD, 100)
    assert pop(sync) == [(45, 0), (55, 100)]


def test_it_does_not_wait_when_no_later_cloud_could_be_nearer():
    sync = with_lidar()
    push(sync, CLOUD, 0, 100)
    push(sync, IMAGE, 110)
    assert pop(sync) == [(110, 100)]


def test_a_dead_lidar_delays_one_frame_only_and_comes_back():
    sync = with_lidar()
    push(sync, IMAGE, 0)
    assert (pop(sync, 0.4), pop(sync, 0.6)) == ([], [(0,)])
    push(sync, IMAGE, 100, now=0.6)
    assert pop(sync, 0.6) == [(100,)]
    push(sync, CLOUD, 200, now=0.7)
    push(sync, IMAGE, 200, 300, now=0.7)
    assert pop(sync, 0.7) == [(200, 200)]


def test_an_exact_stream_that_skipped_a_frame():
    sync = Synchroniser(Settings(), "image", exact=[TRACKS])
    push(sync, IMAGE, 0, 1, 2)
    push(sync, TRACKS, 1)
    assert pop(sync) == [(0,), (1, 1)]


def test_a_frame_waits_for_its_transforms():
    sync = Synchroniser(Settings(), "image")
    push(sync, IMAGE, 0)
    assert (pop(sync, placed=lambda _: False), pop(sync)) == ([], [(0,)])


def test_a_lost_image_does_not_put_a_camera_ahead():
    sync = Synchroniser(Settings(cameras=("a", "b")), "image")
    push(sync, ("image", "a"), 0, 33, 66, 99)
    push(sync, ("image", "b"), 2, 68, 101)
    assert pop(sync) == [(0, 2), (33,), (66, 68), (99, 101)]


def test_a_bag_that_loops():
    sync = with_lidar()
    for stamp in (5000, 0):
        push(sync, CLOUD, stamp)
        push(sync, IMAGE, stamp)
        assert pop(sync) == [(stamp, stamp)]


@given(st.permutations([IMAGE] * 15 + [CLOUD] * 6), st.integers(0, 99))
def test_the_order_of_arrival_changes_nothing(order, offset):
    clouds = [offset + 100 * i - 100 for i in range(6)]
    stamps = {IMAGE: iter(range(0, 375, 25)), CLOUD: iter(clouds)}
    sync = with_lidar()
    found = []
    for stream in order:
        push(sync, stream, next(stamps[stream]))
        found += pop(sync)
    assert found == [(t, min(clouds, key=lambda cloud: abs(cloud - t))) for t in range(0, 375, 25)]


def test_a_later_stage_outwaits_the_one_before_it():
    sync = Synchroniser(Settings(), "image", nearest=[CLOUD], exact=[TRACKS])
    push(sync, IMAGE, 0)
    assert pop(sync, 0.6) == []
    push(sync, TRACKS, 0, now=0.7)
    assert pop(sync, 0.7) == [(0, 0)]


def test_a_short_loop_loses_no_frame_when_the_clouds_run_ahead_of_the_images():
    sync = with_lidar()
    found = []
    stamps = [0, 100, 200, 300] * 3
    push(sync, CLOUD, 0)
    for number, (stamp, ahead) in enumerate(zip(stamps, [*stamps[1:], 400], strict=True)):
        push(sync, CLOUD, ahead, now=number / 10)
        push(sync, IMAGE, stamp, now=number / 10)
        found += pop(sync, number / 10)
    assert found == [(stamp, stamp) for stamp in stamps]


def test_after_a_seek_back_an_image_waits_for_its_cloud():
    sync = with_lidar()
    push(sync, CLOUD, 700)
    push(sync, IMAGE, 700)
    assert pop(sync) == [(700, 700)]
    push(sync, IMAGE, 200)
    assert pop(sync) == []
    push(sync, CLOUD, 200)
    assert pop(sync) == [(200, 200)]


def test_a_cloud_with_no_stamp_is_not_used_for_ever():
    sync = with_lidar()
    zero = -10_000
    push(sync, CLOUD, zero)
    push(sync, IMAGE, zero, zero)
    assert pop(sync, math.inf) == [(zero, zero), (zero,)]


def test_only_frames_from_before_the_first_cloud_count_as_starting():
    sync = with_lidar()
    push(sync, IMAGE, 0, 300, 500)
    push(sync, CLOUD, 300, 700)
    assert [(bundle.missing, bundle.starting) for bundle in sync.pop(0.0)] == [
        ([CLOUD], [CLOUD]),
        ([], []),
        ([CLOUD], []),
    ]
