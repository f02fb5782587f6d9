"""sensor_msgs/Image and CompressedImage."""

import re
import struct
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from occ_perception.messages.types import COMPRESSED_IMAGE, IMAGE, Message, new
from occ_perception.support.arrays import Array
from occ_perception.support.errors import InputError
from occ_perception.support.limits import check_pixels
from occ_perception.support.pictures import jpeg_bytes

# Channels and the conversion to RGB, by encoding less its bit depth. OpenCV names Bayer patterns by
# their second row.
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
_PLANAR = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_ALIASES = {
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
    "yuy2": "yuyv",
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
}
_ENCODINGS = {("uint8", 3): "rgb8", ("uint16", 2): "mono16", ("float32", 2): "32FC1"}
_SATURATED = 65535
_VIDEO = re.compile(r"h\.?26[45]|x26[45]|hevc|\bavc|av1|vp[89]|theora", re.IGNORECASE)
VIDEO_FIX = (
    "decode it with image_transport's republish node, and use or record the raw or JPEG images"
)


def read_image(message: Message) -> Array:
    """Height x width x 3, RGB, uint8, from a raw or compressed image."""
    if hasattr(message, "format"):
        return _decompress(message)
    encoding = _ALIASES.get(message.encoding.lower(), message.encoding.lower())
    colours = re.sub("(8|16)$", "", encoding)
    if encoding in _PLANAR:
        return _to_rgb(_planes(message), _PLANAR[encoding], message.encoding)
    if colours not in _COLOURS:
        raise InputError(
            f"unknown image encoding '{message.encoding}'; "
            "publish rgb8, bgr8, mono8, Bayer, YUYV, UYVY or NV12"
        )
    channels, conversion = _COLOURS[colours]
    if channels == 2 and message.width % 2:
        raise InputError(
            f"a {message.encoding} image has the odd width {message.width}; fix its driver"
        )
    return _to_rgb(
        _pixels(message, "u2" if encoding.endswith("16") else "u1", channels),
        conversion,
        message.encoding,
    )


def decode_image(data: Array, source: str) -> Array:
    """The RGB image in a JPEG's or PNG's bytes, as the sensor saw it: calibration knows nothing of
    EXIF rotation."""
    return cv2.cvtColor(
        _decode(data, source, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION), cv2.COLOR_BGR2RGB
    )


def is_depth(message: Message) -> bool:
    """Whether a raw or compressed image holds depth."""
    return (
        re.search(
            "16UC1|32FC1|compressedDepth",
            message.format if hasattr(message, "format") else message.encoding,
        )
        is not None
    )


def read_depth(message: Message) -> Array:
    """Float32 metres, from 32FC1 metres or 16UC1 millimetres (REP 118).

    What is too near, too far or invalid is NaN.
    """
    if hasattr(message, "format"):
        depth = _decompress_depth(message)
    elif message.encoding in ("32FC1", "16UC1", "mono16"):
        depth = _pixels(message, "f4" if message.encoding == "32FC1" else "u2", 1)[..., 0]
    else:
        raise InputError(
            f"depth has the encoding '{message.encoding}'; "
            "publish 32FC1 metres or 16UC1 millimetres"
        )
    metres = depth * np.float32(0.001) if depth.dtype == np.uint16 else depth
    return np.where((depth > 0) & (depth < _SATURATED), metres, np.float32(np.nan))


def read_masks(message: Message) -> Array:
    """Instance numbers, as uint16."""
    if message.encoding not in ("mono16", "16UC1", "mono8", "8UC1"):
        raise InputError(f"masks have the encoding '{message.encoding}'; publish mono16")
    return _pixels(message, "u2" if "16" in message.encoding else "u1", 1)[..., 0].astype(np.uint16)


def image_message(header: Message, image: Array) -> Message:
    """An RGB, uint16 or float32 image."""
    image = np.ascontiguousarray(image)
    height, width = image.shape[:2]
    encoding = _ENCODINGS[image.dtype.name, image.ndim]
    data = image.reshape(-1).view(np.uint8)
    return new(
        IMAGE,
        header=header,
        height=height,
        width=width,
        encoding=encoding,
        step=len(data) // height,
        data=data,
    )


def jpeg_message(header: Message, image: Array, quality: int = 92) -> Message:
    """An RGB image, compressed as image_transport does."""
    data = np.frombuffer(jpeg_bytes(image, quality), np.uint8)
    return new(
        COMPRESSED_IMAGE, header=header, format="rgb8; jpeg compressed bgr8", data=data.reshape(-1)
    )


def _pixels(message: Message, kind: str, channels: int) -> Array:
    """The rows without their padding, in this machine's byte order."""
    check_pixels(message.width, message.height)
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    return _rows(message, (message.height, message.width, channels), message.step, dtype)


def _rows(message: Message, shape: tuple[int, int, int], step: int, dtype: np.dtype[Any]) -> Array:
    height, width, channels = shape
    if (
        not height
        or not width
        or step < width * channels * dtype.itemsize
        or len(message.data) < height * step
    ):
        raise InputError(
            f"a {width}x{message.height} {message.encoding} image has step {message.step} and "
            f"{len(message.data)} bytes; "
            "fix its driver"
        )
    strides = (step, channels * dtype.itemsize, dtype.itemsize)
    return np.require(
        np.ndarray(shape, dtype, message.data, strides=strides), dtype.newbyteorder("="), ["C", "A"]
    )


def _planes(message: Message) -> Array:
    """The brightness rows and then the colour rows.

    Drivers count the latter in `height`, in `step`, or in neither.
    """
    height = message.height
    width = message.width
    step = message.step
    size = len(message.data)
    if size < step * height * 3 // 2:
        height, step = (height, width) if 2 * step == 3 * width else (2 * height / 3, step)
    if height % 2 or width % 2:
        raise InputError(
            f"a {width}x{message.height} {message.encoding} image has an odd size, "
            "or too few bytes; fix its driver"
        )
    check_pixels(width, int(height))
    return _rows(message, (int(height) * 3 // 2, width, 1), step, np.dtype("u1"))


def _to_rgb(pixels: Array, conversion: int | None, encoding: str) -> Array:
    try:
        image = pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise InputError(
            f"an image's size or depth does not suit its encoding '{encoding}'; fix its driver"
        ) from error
    return image if image.dtype == np.uint8 else cv2.convertScaleAbs(image, alpha=255 / 65535)


def _decompress(message: Message) -> Array:
    data = np.frombuffer(message.data, np.uint8)
    source = f"a compressed image of format '{message.format}'"
    if _VIDEO.search(message.format):
        raise InputError(
            f"the camera is {message.format} video, which is not decoded here; {VIDEO_FIX}"
        )
    if (mosaic := re.match("bayer_[rgb]{4}", message.format)) and mosaic[0] in _COLOURS:
        pixels = _decode(data, source, cv2.IMREAD_UNCHANGED)
        if pixels.ndim == 2:
            return _to_rgb(pixels, _COLOURS[mosaic[0]][1], message.format)
    image = decode_image(data, source)
    # RGB pixels went into an encoder that takes BGR.
    is_swapped = "compressed rgb" in message.format
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if is_swapped else image


def _decompress_depth(message: Message) -> Array:
    """A 16-bit PNG. compressedDepth puts 12 bytes before it, which for 32FC1 say how depth was
    inverted."""
    data = np.frombuffer(message.data, np.uint8)
    has_head = "compressedDepth" in message.format
    if "rvl" in message.format:
        depth = None
    else:
        depth = _decode(data[12 * has_head :], "compressed depth", cv2.IMREAD_UNCHANGED)
    if depth is None or depth.dtype != np.uint16 or depth.ndim != 2:
        raise InputError(
            f"depth has the format '{message.format}'; publish it raw, or as a 16-bit PNG"
        )
    if not (has_head and "32FC1" in message.format):
        return depth
    gain, shift = struct.unpack_from("<ff", data.data, 4)
    with np.errstate(all="ignore"):
        return np.where(depth > 0, gain / (depth.astype(np.float32) - shift), 0).astype(np.float32)


def _decode(data: Array, source: str, flags: int) -> Array:
    check_pixels(*_stated_size(data.data))
    try:
        image = cv2.imdecode(data, flags)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"cannot decode {source}; use a whole JPEG or PNG")
    check_pixels(image.shape[1], image.shape[0])
    return image


def _stated_size(data: memoryview) -> tuple[int, int]:
    """The width and height in a PNG's or JPEG's header, or zeros: a small file can unpack to
    gigabytes."""
    with suppress(struct.error):
        if bytes(data[:4]) == b"\x89PNG":
            return struct.unpack_from(">II", data, 16)
        at = 2
        while (
            bytes(data[:2]) == b"\xff\xd8"
            and (segment := struct.unpack_from(">BBHxHH", data, at))[0] == 0xFF
        ):
            if 0xC0 <= segment[1] <= 0xC3:
                return segment[4], segment[3]
            at += 2 + segment[2]
    return 0, 0
