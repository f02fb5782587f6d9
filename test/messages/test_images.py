import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
from drivers import BAYER, COLOUR, ENCODINGS, encoded
from hypothesis import given
from hypothesis import strategies as st
from models.support import refused
from references import ask

from occ_perception.datasets.bag.reader import BagReader
from occ_perception.messages.images import image_message, jpeg_message, read_depth, read_image
from occ_perception.messages.types import COMPRESSED_IMAGE, deserialize, header, new, serialize

HEAD = header(1, "camera")
NOISE = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)


def smooth(height, width):
    rows, columns = np.mgrid[:height, :width]
    return np.dstack([200 - rows, 90 + columns, 30 + (rows + columns) // 2]).astype(np.uint8)


def fields_of(message):
    return {
        name: value for name, value in vars(message).items() if name[0] != "_" and name != "header"
    } | {"data": message.data.tolist()}


@pytest.mark.parametrize("encoding", [*ENCODINGS, "jpeg", "png"])
@given(st.integers(2, 20), st.integers(2, 20), st.integers(0, 5), st.booleans())
def test_every_encoding_gives_the_picture(encoding, half_height, half_width, padding, big):
    picture = smooth(2 * half_height, 2 * half_width)
    message = encoded(HEAD, picture, encoding, padding, big)
    image = read_image(deserialize(serialize(message), message.__msgtype__))
    if encoding.startswith("mono"):
        picture = np.dstack([cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)] * 3)
    assert image.dtype == np.uint8 and image.flags.c_contiguous
    assert abs(image.astype(int) - picture).max() <= (0 if encoding in (*COLOUR, "png") else 4)


def test_decoding_agrees_with_cv_bridge_and_it_reads_what_we_publish():
    """Debian's cv_bridge has no YUYV or NV12, and ignores padding.

    OpenCV's releases differ at a Bayer image's border.
    """
    known = [*COLOUR, "mono8", "mono16", *BAYER, "yuv422", "jpeg", "png"]
    theirs = [encoded(HEAD, NOISE, name, big=big) for name in known for big in (False, True)]
    ours = {
        "rgb8": NOISE,
        "mono16": NOISE[..., 0].astype("u2") * 9,
        "32FC1": NOISE[..., 0].astype("f4") / 3,
    }
    theirs.append(jpeg_message(HEAD, NOISE))
    requests = [(fields_of(message), "rgb8") for message in theirs]
    answers = ask(
        "cv_bridge",
        requests + [(fields_of(image_message(HEAD, image)), name) for name, image in ours.items()],
    )
    for message, answer in zip(theirs, answers, strict=False):
        difference = abs(read_image(message) - np.array(answer))[1:-1, 1:-1].max()
        assert difference <= hasattr(message, "format"), getattr(message, "encoding", "compressed")
    assert all(
        np.array_equal(image, answer)
        for image, answer in zip(ours.values(), answers[-3:], strict=True)
    )


def test_nv12_whose_colour_rows_are_counted_in_the_height_or_the_step():
    message = encoded(HEAD, NOISE, "nv12")
    for other in (replace(message, height=18), replace(message, step=24)):
        assert np.array_equal(read_image(other), read_image(message))


def test_a_compressed_bayer_image_gets_its_colours():
    raw = encoded(HEAD, NOISE, "bayer_grbg8")
    data = cv2.imencode(".png", raw.data.reshape(12, 16))[1].ravel()
    assert np.array_equal(
        read_image(new(COMPRESSED_IMAGE, format="bayer_grbg8; png compressed ", data=data)),
        read_image(raw),
    )


def test_depth_that_is_too_near_too_far_or_invalid_is_nan():
    metres = image_message(HEAD, np.array([[2.5, -np.inf, np.inf, np.nan, 0]], "f4"))
    millimetres = replace(
        image_message(HEAD, np.array([[2500, 0, 65535, 0, 0]], "u2")), encoding="16UC1"
    )
    swapped = replace(
        millimetres, is_bigendian=1, data=millimetres.data.view("u2").byteswap().view("u1")
    )
    inverse = cv2.imencode(".png", np.array([[3000, 0, 0, 0, 0]], "u2"))[1].tobytes()
    data = np.frombuffer(struct.pack("<iff", 0, 10_000, -1000) + inverse, "u1")
    for message in (
        metres,
        millimetres,
        swapped,
        new(COMPRESSED_IMAGE, format="32FC1; compressedDepth png", data=data),
    ):
        depth = read_depth(message)
        assert depth.dtype == np.float32 and depth[0] == pytest.approx(
            [2.5, *[np.nan] * 4], nan_ok=True
        )


def test_a_real_depth_image_raw_and_compressed_both_ways(shared):
    bags = {"raw": "", "compressed": "/compressed", "compressedDepth": "/compressedDepth"}
    raw, *others = (
        read_depth(
            BagReader(shared / f"data/bags/ctu_vras/{name}.bag").first(
                f"/spot/depth/frontleft/image{suffix}"
            )
        )
        for name, suffix in bags.items()
    )
    assert 0.3 < np.nanmedian(raw) < 10 and all(
        np.array_equal(raw, other, equal_nan=True) for other in others
    )


def test_8k_is_read_and_more_is_refused_before_it_is_unpacked():
    wide = replace(
        encoded(HEAD, NOISE, "mono8"),
        width=8192,
        height=4320,
        step=8192,
        data=np.zeros(8192 * 4320, "u1"),
    )
    assert read_image(wide).shape == (4320, 8192, 3)
    with refused("over the limit"):
        read_image(replace(wide, height=9000))
    for codec, size, claim in (
        ("png", struct.pack(">II", 16, 12), ">II"),
        ("jpeg", struct.pack(">HH", 12, 16), ">HH"),
    ):
        message = encoded(HEAD, NOISE, codec)
        data = message.data.tobytes().replace(size, struct.pack(claim, 30_000, 30_000), 1)
        with refused("30000x30000 image is over the limit"):
            read_image(replace(message, data=np.frombuffer(data, "u1")))


def test_video_and_a_cut_jpeg_are_named():
    message = encoded(HEAD, NOISE, "jpeg")
    with refused("h264 video.*republish"):
        read_image(replace(message, format="h264"))
    with refused("whole JPEG"):
        read_image(replace(message, data=message.data[:-60]))


@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_a_compressed_image_has_the_channel_order_that_its_format_says(order):
    red = np.full((8, 8, 3), (255, 0, 0) if order == "rgb" else (0, 0, 255), np.uint8)
    message = new(
        COMPRESSED_IMAGE,
        format=f"rgb8; png compressed {order}8",
        data=cv2.imencode(".png", red)[1].ravel(),
    )
    assert read_image(message)[0, 0].tolist() == [255, 0, 0]
