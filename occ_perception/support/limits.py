"""The most that one message or frame may hold. More is refused before it is decoded."""

from occ_perception.support.errors import InputError

MAX_PIXELS = 8192 * 8192
MAX_SIDE = 16384
MAX_POINTS = 5_000_000
MAX_DETECTIONS = 1000


def check_pixels(width: int, height: int) -> None:
    """Refuse an image that is too large."""
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"a {width}x{height} image is over the limit of 8192x8192 pixels, "
            f"or {MAX_SIDE} a side; resize it"
        )


def check_points(count: int) -> None:
    """Refuse a cloud that is too large."""
    if count > MAX_POINTS:
        raise InputError(
            f"a cloud of {count} points is over the limit of {MAX_POINTS}; thin it out"
        )


def check_detections(count: int) -> None:
    """Refuse too many detections."""
    if count > MAX_DETECTIONS:
        raise InputError(
            f"{count} detections are over the limit of {MAX_DETECTIONS}; "
            "raise the detector's threshold"
        )
