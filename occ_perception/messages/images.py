"""sensor_msgs/Image and CompressedImage."""

import re

import cv2
import numpy as np

from occ_perception.arrays import Array
from occ_perception.errors import InputError
from occ_perception.messages.types import COMPRESSED_IMAGE, IMAGE, Message, new

# Channels and the conversion to RGB, by encoding less its bit depth. OpenCV names Bayer patterns by their second row.
_COLOURS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
}
_ALIASES = {"yuv422": "uyvy", "yuv422_yuy2": "yuyv", "8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8"}
_ENCODINGS = {("uint8", 3): "rgb8", ("uint16", 2): "mono16", ("float32", 2): "32FC1"}


def read_image(message: Message) -> Array:
    """Height x width x 3, RGB, uint8, from a raw or compressed image."""
    if hasattr(message, "format"):
        return decode_image(np.frombuffer(message.data, np.uint8), f"a compressed image of format '{message.format}'")
    encoding = _ALIASES.get(message.encoding.lower(), message.encoding.lower())
    colours = re.sub("(8|16)$", "", encoding)
    if colours not in _COLOURS:
        raise InputError(f"unknown image encoding '{message.encoding}'; publish rgb8, bgr8, mono8, Bayer or YUV 4:2:2")
    channels, conversion = _COLOURS[colours]
    image = _pixels(message, "u2" if encoding.endswith("16") else "u1", channels)
    if conversion is not None:
        image = cv2.cvtColor(image, conversion)
    return image if image.dtype == np.uint8 else cv2.convertScaleAbs(image, alpha=255 / 65535)


def decode_image(data: Array, source: str) -> Array:
    """The RGB image in a JPEG's or PNG's bytes, as the sensor saw it: calibration knows nothing of EXIF rotation."""
    image = cv2.imdecode(data, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION) if len(data) else None
    if image is None:
        raise InputError(f"cannot decode {source}; use a whole JPEG or PNG")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def read_depth(message: Message) -> Array:
    """Float32 metres, from 32FC1 metres or 16UC1 millimetres (REP 118)."""
    if message.encoding == "32FC1":
        return _pixels(message, "f4", 1)[..., 0]
    if message.encoding in ("16UC1", "mono16"):
        return _pixels(message, "u2", 1)[..., 0] * np.float32(0.001)
    raise InputError(f"depth has the encoding '{message.encoding}'; publish 32FC1 metres or 16UC1 millimetres")


def read_masks(message: Message) -> Array:
    """Instance numbers, as uint16."""
    if message.encoding not in ("mono16", "16UC1", "mono8", "8UC1"):
        raise InputError(f"masks have the encoding '{message.encoding}'; publish mono16")
    return _pixels(message, "u2" if "16" in message.encoding else "u1", 1)[..., 0].astype(np.uint16)


def image_message(header: Message, image: Array) -> Message:
    """An RGB, uint16 or float32 image."""
    image = np.ascontiguousarray(image)
    height, width = image.shape[:2]
    encoding, data = _ENCODINGS[image.dtype.name, image.ndim], image.reshape(-1).view(np.uint8)
    return new(IMAGE, header=header, height=height, width=width, encoding=encoding, step=len(data) // height, data=data)


def jpeg_message(header: Message, image: Array, quality: int = 92) -> Message:
    """An RGB image, compressed as image_transport does."""
    data = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return new(COMPRESSED_IMAGE, header=header, format="rgb8; jpeg compressed bgr8", data=data.reshape(-1))


def _pixels(message: Message, kind: str, channels: int) -> Array:
    """The rows without their padding, in this machine's byte order."""
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    height, width, step = message.height, message.width, message.step
    if not height or not width or step < width * channels * dtype.itemsize or len(message.data) < height * step:
        raise InputError(
            f"a {width}x{height} {message.encoding} image has step {step} and {len(message.data)} bytes; fix its driver"
        )
    strides = (step, channels * dtype.itemsize, dtype.itemsize)
    return np.ascontiguousarray(np.ndarray((height, width, channels), dtype, message.data, strides=strides), kind)
