"""The five nodes, and the recorder and RViz on request."""

from functools import partial
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import Action, LaunchContext, LaunchDescription
from occ_perception.config import Settings, with_own_depth
from occ_perception.ros.graph import (
    CLOSING_SECONDS,
    NODES,
    RECORDER,
    RESPAWN_SECONDS,
    environment,
    parameters,
    recording_path,
    remappings,
    stop_on_bad_input,
)

PACKAGE = "occ_perception"
ARGUMENTS = {
    "image": (
        "",
        "The image topic, raw or rectified. With several cameras, one for each, "
        "separated by commas.",
    ),
    "camera_info": (
        "",
        "The camera info topic, likewise. By default it is beside the image topic.",
    ),
    "points": ("", "The PointCloud2 topic, likewise."),
    "depth": (
        "",
        "Your own camera's depth topic, aligned with the image, likewise. "
        "It replaces the depth network.",
    ),
    "namespace": ("", "Of the nodes and their relative topics."),
    "settings": ("", "A YAML file, such as a copy of config/perception.yaml."),
    "profile": ("", "auto, fusion, lidar or camera. It overrides the settings file."),
    "record": ("false", "true, or a new folder: record a bag that replay.launch.py can play."),
    "rviz": ("false", "Whether to start RViz."),
    "use_sim_time": ("false", "Whether to follow /clock."),
}


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value=d, description=text)
        for name, (d, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_nodes)])


def _nodes(context: LaunchContext) -> list[Action]:
    given = {name: LaunchConfiguration(name).perform(context) for name in ARGUMENTS}
    settings = Settings.load(given["settings"]) if given["settings"] else Settings()
    settings = settings.updated({"profile": given["profile"] or settings.profile})
    settings = with_own_depth(settings) if given["depth"] else settings
    rules = remappings(
        settings, given["image"], given["camera_info"], given["points"], given["depth"]
    )
    # Launch would read text such as '1' or 'on' as YAML again, unless it is told the type.
    values = {
        name: ParameterValue(
            value, value_type=list[str] if isinstance(value, list) else type(value)
        )
        for name, value in parameters(settings).items()
    }
    clock = {"use_sim_time": IfCondition(given["use_sim_time"]).evaluate(context)}
    node = partial(
        Node,
        package=PACKAGE,
        namespace=given["namespace"],
        parameters=[values, clock],
        remappings=rules,
        additional_env=environment(),
        output="screen",
        on_exit=stop_on_bad_input,
    )
    nodes = [node(executable=name, respawn=True, respawn_delay=RESPAWN_SECONDS) for name in NODES]
    if (bag := recording_path(given["record"])) is not None:
        nodes.append(
            node(executable=RECORDER, arguments=[str(bag)], sigterm_timeout=str(CLOSING_SECONDS))
        )
    layout = Path(get_package_share_directory(PACKAGE), "config", "perception.rviz")
    rviz = Node(
        package=PACKAGE,
        executable="occ-perception",
        namespace=given["namespace"],
        arguments=["rviz", str(layout)],
        parameters=[values, clock],
        remappings=rules,
        additional_env=environment(),
        output="screen",
        condition=IfCondition(given["rviz"]),
    )
    return [*nodes, rviz]
