"""Stamps and clocks."""

from occ_perception.geometry.transforms import TransformTree

_OTHER_CLOCK_NS = 1_000_000_000
_ONE_CLOCK = (
    "stamp both from one clock (PTP, or the driver's ROS time option), "
    "or give a bag time_offsets with --calibration"
)


def zero_stamps(source: str) -> str:
    """For messages that carry no time."""
    return (
        f"{source} has zero stamps, which cannot be matched or tracked; "
        "make its driver set header.stamp"
    )


def stuck_stamps() -> str:
    """For a frame with the stamp of the one before it."""
    return (
        "the images' stamps do not advance, so nothing can be tracked; "
        "fix the driver, or check that /clock runs"
    )


def missing_input(kind: str, sensor: str, gap_ns: int | None) -> str | None:
    """For a frame that lacks a stream.

    If that is delivering, the gap is from the image to its nearest stamp.
    """
    if kind == "points":
        source = f"LiDAR '{sensor}'"
    else:
        source = f"{kind} of camera '{sensor}'" if sensor else kind
    if gap_ns is not None and abs(gap_ns) > _OTHER_CLOCK_NS:
        return (
            f"{source} is stamped {_apart(gap_ns)} the image, so they are on different clocks; "
            f"{_ONE_CLOCK}"
        )
    if kind != "points":
        return None
    if gap_ns is None:
        return (
            f"{source} is silent, so range comes from depth or from class sizes; "
            "check its driver and its topic"
        )
    return (
        f"{source} has no cloud within max_skew: the nearest is {_apart(gap_ns)} the image; "
        "check for lost clouds and the sensors' clocks, or raise max_skew"
    )


def missing_transform(tree: TransformTree, source: str, target: str, stamp_ns: int) -> str:
    """For a lookup that failed."""
    if not source:
        return "its messages have no frame_id; set one in its driver"
    if tree.connects(source, target):
        gap = int(tree.known_until(target, source)) - stamp_ns
        return (
            f"the transform from '{source}' to '{target}' is stamped {_apart(gap)} the image; "
            "check that its publisher runs, and that it uses the sensors' clock"
        )
    known = sorted(
        frame for frame in tree.frames() if frame != target and tree.connects(frame, target)
    )
    others = f", or set the driver's frame_id to one of: {', '.join(known[:12])}" if known else ""
    return f"no transform from '{source}' to '{target}'; publish it on /tf_static{others}"


def _apart(gap_ns: int) -> str:
    return f"{abs(gap_ns) / 1e9:.3g} s {'after' if gap_ns > 0 else 'before'}"
