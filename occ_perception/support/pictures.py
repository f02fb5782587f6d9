"""Pictures as the bytes of their files."""

import cv2

from occ_perception.support.arrays import Array


def jpeg_bytes(rgb: Array, quality: int = 95) -> bytes:
    """Of an RGB picture."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    _, data = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, quality))
    return data.tobytes()


def png_bytes(picture: Array) -> bytes:
    """Of a grey picture, or one in OpenCV's BGR order."""
    _, data = cv2.imencode(".png", picture)
    return data.tobytes()
