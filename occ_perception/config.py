"""The settings. One typed object serves the Python API, the command line and the ROS parameters."""

import difflib
import math
import re
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from occ_perception.support.errors import InputError
from occ_perception.support.yaml_text import read_yaml

BASE_LINK = "base_link"


def _setting(default: Any, description: str, **rules: Any) -> Any:
    return field(default=default, metadata={"description": description, **rules})


def _tunable(default: float, description: str, limits: tuple[float, float]) -> Any:
    return _setting(default, description, limits=limits, tunable=True)


@dataclass(frozen=True)
class Settings:
    """Every setting, checked on construction.

    `docs/settings.md` lists them. Tunable ones may change while nodes run.
    """

    cameras: tuple[str, ...] = _setting(
        ("camera",), "Camera names. With several, each one's topics are under its name."
    )
    lidars: tuple[str, ...] = _setting(
        ("lidar",), "LiDAR names, likewise. Empty for a rig with no LiDAR."
    )
    profile: str = _setting(
        "auto",
        "Where range comes from: LiDAR, the depth network, or both.",
        choices=("auto", "fusion", "lidar", "camera"),
    )
    lidar_origins: tuple[str, ...] = _setting(
        (),
        "Where rays start, for a cloud in another frame: 'lidar=its TF frame', "
        "or 'lidar=x y z' in base_link.",
    )
    image_geometry: str = _setting(
        "auto",
        "Whether images still have their lens's distortion. "
        "'auto' takes a topic with 'rect' in its name as rectified.",
        choices=("auto", "raw", "rectified"),
    )
    output_frame: str = _setting(
        "",
        "The z-up frame of 3D results. Empty: base_link, else the LiDAR's frame, "
        "else the camera's body frame.",
    )
    odom_frame: str = _setting("odom", "The fixed frame that tracks live in, where TF has it.")
    ground_frame: str = _setting(
        "base_footprint", "A frame on the ground, where TF has it. It gives the sensors' height."
    )
    ego_box: str = _setting(
        "", "The robot's own body in the output frame: 'x_min x_max y_min y_max z_min z_max'."
    )
    ignore_masks: tuple[str, ...] = _setting(
        (), "'camera=file' entries: an image that is white on the robot's own body."
    )
    deskew: bool = _setting(
        True,
        "Undo the rig's motion in clouds with per-point times. False if the driver already does.",
    )
    max_skew: float = _setting(
        0.06, "Seconds between an image and the cloud that it may take.", limits=(0.0, 10.0)
    )
    sync_timeout: float = _setting(
        0.5, "Seconds that a frame waits for a missing input.", limits=(0.0, 600.0)
    )

    detector_model: str = _setting(
        "facebook/detr-resnet-50", "A Hugging Face name, a checkpoint folder or a YOLO ONNX file."
    )
    detector_megapixels: float = _setting(
        0.0,
        "The size at which the detector sees an image. 0 means 0.34 on a CPU and 0.77 on a GPU.",
        limits=(0.0, 10.0),
    )
    depth_model: str = _setting(
        "depth-anything/Depth-Anything-V2-Metric-Outdoor-Small-hf",
        "A metric depth checkpoint, by name or folder. With 'none', "
        "range without LiDAR comes from class sizes.",
    )
    mask_model: str = _setting(
        "none",
        "A SAM 2 checkpoint, such as facebook/sam2.1-hiera-tiny. With 'none', "
        "masks come from geometry.",
    )
    box_model: str = _setting(
        "none",
        "A folder from 'train boxes'. It gives the boxes of the classes that it knows, "
        "where LiDAR sees nothing.",
    )
    runtime: str = _setting(
        "auto", "What runs the networks.", choices=("auto", "tensorrt", "openvino", "torch")
    )
    precision: str = _setting(
        "auto", "'auto' is the fastest that keeps accuracy.", choices=("auto", "fp32")
    )
    class_map: tuple[str, ...] = _setting(
        (), "Extra 'label=class' entries, from a detector's labels to classes."
    )
    min_detection_score: float = _tunable(
        0.5, "2D detections below this score are ignored.", limits=(0.0, 1.0)
    )
    full_extent_boxes: bool = _setting(
        False, "Whether 2D boxes include hidden parts. A COCO detector's do not."
    )
    box_trust: str = _setting(
        "auto",
        "'full' takes 2D boxes as true: none is dropped or renamed. "
        "'auto' does so with full_extent_boxes.",
        choices=("auto", "full", "scored"),
    )
    follow_boxes: bool = _setting(
        True,
        "When the detector is slower than the camera, "
        "follow its boxes through the images that it misses.",
    )

    custom_classes: tuple[str, ...] = _setting(
        (), "Own classes: 'name=length width height' or 'name=mesh file'."
    )
    size_prior_strength: float = _tunable(
        1.0, "Lambda: how firmly boxes keep their class's size.", limits=(0.0, 100.0)
    )
    min_existence: float = _tunable(
        0.5,
        "Objects less likely than this to exist, after the fit, are dropped.",
        limits=(0.0, 1.0),
    )
    max_range: float = _tunable(
        100.0, "Metres beyond which points are ignored.", limits=(1.0, 300.0)
    )
    hold_time: float = _tunable(
        2.0, "Seconds that a fully hidden object is kept.", limits=(0.0, 60.0)
    )
    two_cue_percentile: float = _tunable(
        5.0, "The depth percentile in two_cue; 0 is the minimum.", limits=(0.0, 100.0)
    )
    occlusion_gain: float = _tunable(
        1.0,
        "A rig's recalibration: occlusion becomes sigmoid(gain * logit + bias).",
        limits=(0.01, 100.0),
    )
    occlusion_bias: float = _tunable(0.0, "The bias of that recalibration.", limits=(-100.0, 100.0))

    def __post_init__(self) -> None:
        if isinstance(self.ego_box, Sequence) and not isinstance(self.ego_box, str):
            object.__setattr__(self, "ego_box", " ".join(map(str, self.ego_box)))
        for spec in fields(self):
            value = _typed(spec.name, getattr(self, spec.name), spec.default)
            if "\0" in "".join(value if isinstance(value, str | tuple) else ()):
                raise InputError(f"setting '{spec.name}' holds a NUL character; remove it")
            choices = spec.metadata.get("choices")
            limits = spec.metadata.get("limits")
            if choices and value not in choices:
                raise InputError(
                    f"setting '{spec.name}' is {value!r}; use one of: {', '.join(choices)}"
                )
            if limits and not limits[0] <= value <= limits[1]:
                raise InputError(
                    f"setting '{spec.name}' is {value}; use a value from {limits[0]} to {limits[1]}"
                )
            object.__setattr__(self, spec.name, value)
        if not self.cameras:
            raise InputError("setting 'cameras' is empty; name at least one camera")
        for name in ("cameras", "lidars"):
            names = getattr(self, name)
            if len(set(names)) < len(names):
                raise InputError(f"setting '{name}' repeats a name; give each sensor its own")
            are_plain = all(re.fullmatch(r"[A-Za-z]\w*", sensor, re.ASCII) for sensor in names)
            if len(names) > 1 and not are_plain:
                raise InputError(
                    f"setting '{name}' is {list(names)}; "
                    "start each name with a letter, then letters, digits or _"
                )
        for name in ("class_map", "custom_classes", "ignore_masks"):
            self.pairs(name)
        self.stated_origins()
        self.ego_limits()

    def updated(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with these values, refusing a name that is no setting."""
        known = [spec.name for spec in fields(self)]
        for name in changes:
            if name not in known:
                close = difflib.get_close_matches(str(name), known, n=1)
                if close:
                    fix = f"did you mean '{close[0]}'?"
                else:
                    fix = f"the settings are: {', '.join(known)}"
                raise InputError(f"unknown setting '{name}'; {fix}")
        return replace(self, **changes)

    @property
    def trusts_boxes(self) -> bool:
        """Whether 2D boxes are taken as true, and not weighed by their scores."""
        return self.full_extent_boxes if self.box_trust == "auto" else self.box_trust == "full"

    def pairs(self, name: str) -> dict[str, str]:
        """A 'key=value' list as a mapping, which a ROS parameter cannot be."""
        result = {}
        for entry in getattr(self, name):
            key, _, value = (part.strip() for part in entry.partition("="))
            if not key or not value:
                raise InputError(
                    f"setting '{name}' has the entry {entry!r}; write it as 'name=value'"
                )
            result[key] = value
        return result

    def stated_origins(self) -> dict[str, str | tuple[float, float, float]]:
        """For each LiDAR in `lidar_origins`, a TF frame or a place in base_link."""
        origins: dict[str, str | tuple[float, float, float]] = {}
        for lidar, text in self.pairs("lidar_origins").items():
            numbers = _numbers(text)
            if re.fullmatch(r"/?[A-Za-z_][\w/.-]*", text):
                origins[lidar] = text
            elif len(numbers) == 3 and all(map(math.isfinite, numbers)):
                origins[lidar] = (numbers[0], numbers[1], numbers[2])
            else:
                fix = "give a TF frame, or x y z in metres"
                raise InputError(f"setting 'lidar_origins' has '{lidar}={text}'; {fix}")
        return origins

    def ego_limits(self) -> list[float]:
        """The six numbers of `ego_box`, or none."""
        limits = _numbers(self.ego_box)
        if limits and not (len(limits) == 6 and all(limits[i] < limits[i + 1] for i in (0, 2, 4))):
            raise InputError(
                f"setting 'ego_box' is {self.ego_box!r}; "
                "give x_min x_max y_min y_max z_min z_max in metres"
            )
        return limits

    @classmethod
    def load(cls, *paths: str | Path) -> "Settings":
        """Read ROS parameter files, or plain YAML mappings of settings.

        A later file overrides an earlier one.
        """
        values: dict[str, Any] = {}
        for path in paths:
            own: dict[str, Any] = {}
            for name, value in _leaves(read_yaml(path, "settings")):
                if own.setdefault(name, value) is not value and own[name] != value:
                    raise InputError(f"{path} gives '{name}' two values; keep one")
            values |= own
        ours = {name: value for name, value in values.items() if not is_ros_parameter(name)}
        return cls().updated(ours)


TUNABLE = tuple(spec.name for spec in fields(Settings) if spec.metadata.get("tunable"))


def sensor_topic(name: str, names: Sequence[str], topic: str) -> str:
    """A sensor's topic, which moves under the sensor's name when there are several of its kind."""
    return f"{name}/{topic}" if len(names) > 1 else topic


def camera_info_beside(image: str) -> str:
    """The camera info topic that goes with an image topic, by ROS's convention."""
    return "".join(image.removesuffix("/compressed").rpartition("/")[:2]) + "camera_info"


def is_rectified(settings: Settings, image: str) -> bool:
    """Whether an image topic is rectified.

    Both kinds share one camera info, so by ROS's convention only the name tells.
    """
    named = (
        re.search(r"(?<![a-z])(?<!un_)(?<!not_)(rect(ified)?|undist[a-z]*)(?![a-z])", image.lower())
        is not None
    )
    return named if settings.image_geometry == "auto" else settings.image_geometry == "rectified"


def with_own_depth(settings: Settings) -> Settings:
    """The settings for a user who has named a depth topic, and so wants it used in place of the
    network."""
    if settings.profile == "lidar":
        raise InputError(
            "the lidar profile uses no depth topic; leave that out, or set 'profile' to fusion"
        )
    profile = "fusion" if settings.profile == "auto" and settings.lidars else settings.profile
    return settings.updated({"depth_model": "none", "profile": profile})


def is_ros_parameter(name: str) -> bool:
    """Whether ROS itself owns this parameter."""
    is_named = name in ("use_sim_time", "start_type_description_service")
    return is_named or name.startswith("qos_overrides")


def _numbers(text: str) -> list[float]:
    """A list as people type it, or NaN."""
    try:
        return [float(word) for word in re.findall(r"[^\s,\[\]]+", text)]
    except ValueError:
        return [math.nan]


def _leaves(tree: dict[Any, Any]) -> list[tuple[str, Any]]:
    """Names and values, from below any node names and `ros__parameters`."""
    found = []
    settings = {spec.name for spec in fields(Settings)}
    for key, value in tree.items():
        name = str(key)
        if isinstance(value, dict) and name not in settings and not is_ros_parameter(name):
            found += _leaves(value)
        elif name != "ros__parameters":
            found.append((name, value))
    return found


def _typed(name: str, value: Any, default: Any) -> Any:
    """The value as its default's type. People write 1 for 1.0, and ROS reads `[]` as no value."""
    if isinstance(default, tuple):
        items = [] if value is None else [value] if isinstance(value, str) else value
        if isinstance(items, list | tuple) and all(isinstance(item, str) for item in items):
            return tuple(item for item in items if item)
    elif isinstance(default, float):
        try:
            if not isinstance(value, bool) and math.isfinite(float(value)):
                return float(value)
        except (TypeError, ValueError, OverflowError):
            pass
    elif isinstance(default, str) and (isinstance(value, Path) or (value is None and not default)):
        return str(value or "")
    elif type(value) is type(default):
        return value
    kinds = {tuple: "a list of text", float: "a number", bool: "true or false", str: "text"}
    expected = kinds[type(default)]
    raise InputError(f"setting '{name}' is {reprlib.repr(value)}; it must be {expected}")
