"""What the launch files and `occ-perception live` both start.

It imports nothing heavier than the settings.
"""

import os
import random
import time
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import yaml

from occ_perception.config import Settings, camera_info_beside, sensor_topic
from occ_perception.support.errors import BAD_INPUT, InputError
from occ_perception.support.files import user_path

NODES = ("detection_node", "depth_node", "box_node", "scoring_node", "viz_node")
RECORDER = "record_node"
RESPAWN_SECONDS = 1.0
CLOSING_SECONDS = 30
"""How long the recorder may take to finish its bag."""
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def require_ros() -> None:
    """Refuse to go on with no ROS."""
    for package in ("rclpy", "vision_msgs", "tf2_msgs", "visualization_msgs", "diagnostic_msgs"):
        if find_spec(package) is None:
            raise InputError(
                f"the nodes need the ROS 2 package {package}; "
                "source a ROS that has it, or run 'make setup'"
            )


def parameters(settings: Settings) -> dict[str, Any]:
    """The settings as ROS parameters, in which a list cannot be empty."""
    return {
        name: list(value or [""]) if isinstance(value, tuple) else value
        for name, value in asdict(settings).items()
    }


def write_parameters(path: Path, settings: Settings) -> None:
    """A ROS parameter file.

    Quoted text stays text: ROS would read a camera named 'on' or '1' as a boolean or a number.
    """
    path.write_text(
        yaml.dump({"/**": {"ros__parameters": parameters(settings)}}, Dumper=_QuotingDumper),
        encoding="utf-8",
    )


def remappings(
    settings: Settings, image: str, camera_info: str, points: str, depth: str = ""
) -> list[tuple[str, str]]:
    """Rules for the topics given, as comma-separated lists with one for each sensor.

    Camera info is beside its image.
    """
    images, infos, clouds, depths = (
        [topic.strip() for topic in text.split(",") if topic.strip()]
        for text in (image, camera_info, points, depth)
    )
    infos = infos or [camera_info_beside(topic) for topic in images]
    rules = []
    for kind, topics, setting in (
        ("image", images, "cameras"),
        ("camera_info", infos, "cameras"),
        ("points", clouds, "lidars"),
        ("depth", depths, "cameras"),
    ):
        names = getattr(settings, setting)
        if topics and len(topics) != len(names):
            raise InputError(
                f"'{kind}' has {len(topics)} topics for {len(names)} sensors; "
                f"name each sensor in '{setting}'"
            )
        rules += [
            (sensor_topic(name, names, kind), topic)
            for name, topic in zip(names, topics, strict=False)
        ]
    return rules


def ros_arguments(settings: Settings, namespace: str, *topics: str) -> list[str]:
    """The `remappings` for these topics, and the namespace, as words that follow --ros-args."""
    rules = remappings(settings, *topics)
    if namespace:
        rules.append(("__ns", "/" + namespace.strip("/")))
    return [word for rule in rules for word in ("-r", ":=".join(rule))]


def recording_path(given: str) -> Path | None:
    """The bag that a `record` argument asks for: none for 'false', and one named by the time for
    'true'."""
    if given.lower() in ("", "false", "0"):
        return None
    if given.lower() in ("true", "1"):
        name = time.strftime("occ_perception-%Y%m%d-%H%M%S")
    else:
        name = given
    return user_path(name).absolute()


def environment() -> dict[str, str]:
    """Variables that make large messages cheap and keep idle threads off the CPU, where the user
    has not set them."""
    wanted = {
        "MALLOC_MMAP_THRESHOLD_": "33554432",
        "MALLOC_TRIM_THRESHOLD_": "268435456",
        "OPENBLAS_NUM_THREADS": "1",
    }
    # On Humble, a profile's own network transport would undo ROS_LOCALHOST_ONLY.
    if (
        os.environ.keys().isdisjoint(_PROFILE_VARIABLES)
        and os.environ.get("ROS_LOCALHOST_ONLY") != "1"
    ):
        # Releases are named in alphabetical order.
        is_fast_dds_3 = os.environ.get("ROS_DISTRO", "") >= "kilted"
        wanted[_PROFILE_VARIABLES[is_fast_dds_3]] = str(
            Path(__file__).with_name("large_messages.xml")
        )
    return {name: value for name, value in wanted.items() if name not in os.environ}


def stop_on_bad_input(exited: Any, _: object) -> None:
    """A launch file's `on_exit` handler. Starting the process again would not help."""
    if exited.returncode == BAD_INPUT:
        raise InputError(f"{exited.process_name} cannot run; fix the cause that it printed above")


def isolate() -> None:
    """Keep this process and its children on this machine, in a domain of their own, away from any
    real robot."""
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    own = [domain for domain in range(40, 101) if str(domain) != os.environ.get("ROS_DOMAIN_ID")]
    os.environ.update(
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST",
        ROS_DOMAIN_ID=str(random.SystemRandom().choice(own)),
    )
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)
    os.environ.update(environment())


class _QuotingDumper(yaml.SafeDumper):
    def represent_data(self, data: object) -> yaml.Node:
        if isinstance(data, str):
            return self.represent_scalar("tag:yaml.org,2002:str", data, '"')
        return super().represent_data(data)
