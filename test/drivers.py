"""What other people's drivers send: images and clouds in their layouts, and cameras with their
lenses and mountings."""

from dataclasses import replace

import cv2
import numpy as np

from occ_perception.geometry.transforms import from_euler
from occ_perception.messages.calibration import camera_info_message
from occ_perception.messages.sensors import frame_messages
from occ_perception.messages.types import CLOUD, COMPRESSED_IMAGE, IMAGE, header, new

BAYER = [
    f"bayer_{pattern}{bits}" for pattern in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)
]
COLOUR = [f"{order}{bits}" for order in ("rgb", "bgr", "rgba", "bgra") for bits in (8, 16)]
ENCODINGS = [
    *COLOUR,
    "mono8",
    "mono16",
    *BAYER,
    "yuv422",
    "uyvy",
    "yuv422_yuy2",
    "yuyv",
    "nv12",
    "nv21",
]

XYZ = {"x": ("f4", 0), "y": ("f4", 4), "z": ("f4", 8)}
LAYOUTS = {
    "velodyne": (22, XYZ | {"intensity": ("f4", 12), "ring": ("u2", 16), "time": ("f4", 18)}),
    "ouster": (
        48,
        XYZ | {"intensity": ("f4", 16), "t": ("u4", 20), "ring": ("u2", 26), "range": ("u4", 32)},
    ),
    "hesai": (26, XYZ | {"intensity": ("f4", 12), "ring": ("u2", 16), "timestamp": ("f8", 18)}),
    "livox": (
        26,
        XYZ
        | {"intensity": ("f4", 12), "tag": ("u1", 16), "line": ("u1", 17), "timestamp": ("f8", 18)},
    ),
    "float64": (32, {"x": ("f8", 0), "y": ("f8", 8), "z": ("f8", 16), "intensity": ("f4", 24)}),
    "unaligned": (15, {"ring": ("u1", 0), "z": ("f4", 1), "y": ("f4", 5), "x": ("f4", 11)}),
}
LENSES = {
    "plumb_bob": [-0.25, 0.06, 0.002, -0.001, 0.0],
    "rational_polynomial": [0.4, 0.02, 0.001, 0.001, 0.001, 0.7, 0.1, 0.005],
    "equidistant": [0.03, -0.01, 0.002, 0.0],
}
_DATATYPES = {"u1": 2, "u2": 4, "u4": 6, "f4": 7, "f8": 8}


def encoded(head, rgb, encoding, padding=0, big=False):
    """An RGB image of even size as a raw message, or with the encoding 'jpeg' or 'png' as a
    compressed one."""
    if encoding in ("jpeg", "png"):
        data = cv2.imencode(f".{encoding}", rgb[..., ::-1])[1].ravel()
        return new(
            COMPRESSED_IMAGE, header=head, format=f"rgb8; {encoding} compressed bgr8", data=data
        )
    pixels = _pixels(rgb, encoding)
    if encoding.endswith("16"):
        pixels = (pixels.astype("u2") * 257).astype(">u2" if big else "<u2")
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=99)
    size = {"height": rgb.shape[0], "width": rgb.shape[1], "step": rows.shape[1]}
    return new(
        IMAGE, header=head, encoding=encoding, is_bigendian=int(big), data=rows.ravel(), **size
    )


def _pixels(rgb, encoding):
    name = encoding.removesuffix("8").removesuffix("16")
    if encoding in COLOUR:
        return np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])[
            ..., ["rgba".index(letter) for letter in name]
        ]
    if name == "mono":
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    if encoding in BAYER:
        mosaic = np.empty(rgb.shape[:2], np.uint8)
        for place, letter in enumerate(name[-4:]):
            mosaic[place // 2 :: 2, place % 2 :: 2] = rgb[
                place // 2 :: 2, place % 2 :: 2, "rgb".index(letter)
            ]
        return mosaic
    bt601 = np.array([[0.257, 0.504, 0.098], [-0.148, -0.291, 0.439], [0.439, -0.368, -0.071]])
    y, u, v = np.moveaxis((rgb @ bt601.T + (16, 128, 128)).round().astype(np.uint8), 2, 0)
    colour = np.dstack([u[:, ::2], v[:, ::2]][:: -1 if encoding == "nv21" else 1]).reshape(y.shape)
    if encoding.startswith("nv"):
        return np.vstack([y, colour[::2]])
    return np.dstack([colour, y] if encoding in ("yuv422", "uyvy") else [y, colour])


def laid_out(head, points, layout, rows=1, padding=0, big=False):
    """N x 3 points as a cloud of so many rows. Every other field is zero."""
    step, fields = LAYOUTS[layout]
    formats = [(">" if big else "<") + kind for kind, _ in fields.values()]
    offsets = [at for _, at in fields.values()]
    table = np.zeros(
        len(points),
        {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": step},
    )
    table["x"], table["y"], table["z"] = points.T[:3]
    data = np.pad(
        table.view(np.uint8).reshape(rows, -1), ((0, 0), (0, padding)), constant_values=99
    )
    described = [
        new("sensor_msgs/msg/PointField", name=name, offset=at, datatype=_DATATYPES[kind], count=1)
        for name, (kind, at) in fields.items()
    ]
    size = {
        "height": rows,
        "width": len(points) // rows,
        "point_step": step,
        "row_step": data.shape[1],
    }
    return new(CLOUD, header=head, fields=described, is_bigendian=big, data=data.ravel(), **size)


def raw_info(head, camera, model):
    """Camera info whose rectified image is `camera`'s, of a lens with another focal length that is
    turned a little."""
    k = replace(
        camera, fx=1.04 * camera.fx, fy=1.03 * camera.fy, cx=camera.cx + 3, cy=camera.cy - 2
    ).matrix
    r = from_euler(0.004, -0.01, 0.008)[:3, :3]
    return replace(
        camera_info_message(head, camera),
        distortion_model=model,
        d=np.array(LENSES[model]),
        k=k.ravel(),
        r=r.ravel(),
    )


def through_lens(image, info, interpolation=cv2.INTER_LINEAR):
    """The raw image, by OpenCV's own undistortion of each pixel."""
    pixels = (
        np.stack(np.meshgrid(np.arange(info.width), np.arange(info.height)), axis=-1)
        .reshape(-1, 1, 2)
        .astype(float)
    )
    undistort = (
        cv2.fisheye.undistortPoints
        if info.distortion_model == "equidistant"
        else cv2.undistortPoints
    )
    sources = undistort(
        pixels,
        info.k.reshape(3, 3),
        info.d,
        R=info.r.reshape(3, 3),
        P=info.p.reshape(3, 4)[:, :3].copy(),
    )
    return cv2.remap(
        image, sources.reshape(info.height, info.width, 2).astype(np.float32), None, interpolation
    )


def rolled(view, turns):
    """The view of the same camera after so many quarter turns on its mount, which turn its picture
    clockwise."""
    for _ in range(turns):
        c, found = view.camera, view.detections
        if found is not None:
            left, top, right, bottom = found.boxes.T
            found = replace(
                found,
                boxes=np.column_stack([c.height - 1 - bottom, left, c.height - 1 - top, right]),
            )
        view = replace(
            view,
            camera=replace(
                c, width=c.height, height=c.width, fx=c.fy, fy=c.fx, cx=c.height - 1 - c.cy, cy=c.cx
            ),
            output_from_camera=view.output_from_camera @ from_euler(0, 0, -np.pi / 2),
            image=np.rot90(view.image, -1),
            detections=found,
        )
    return view


def sent(frame, first=True):
    """A frame's messages by topic, and its image's header."""
    return dict(frame_messages(frame, first)), header(
        frame.views[0].stamp_ns, frame.views[0].frame_id
    )
